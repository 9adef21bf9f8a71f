use crate::harness::*;
#[tokio::test]
async fn smoke() {
    let site = Installation::start("[app.wiki]\nurl = 'https://wiki.test:{https}'\nupstreams=['{echo}']\n[[app.wiki.resource]]\npath='/*'\nallow_roles=['staff']").await;
    site.add_user("ada", &["staff"]).await;
    let b = site.signed_in("ada", "https://wiki.test:{https}/x").await;
    assert_eq!(b.get("https://wiki.test:{https}/x").await.echoed("x-forwarded-proto").unwrap(), "https");
}
