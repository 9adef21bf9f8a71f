//! From a name to the one user that it stands for, among local users and all the directories.

use std::fmt;
use std::sync::Arc;

use portcullis_common::user::{fold, is_home_name};
use portcullis_common::{Refusal, Secret, User};
use portcullis_db::LocalUser;

use crate::directory::{self, Directory, Person};
use crate::hashing::Hashing;
use crate::{Accounts, Settings, local};

pub(crate) enum Account {
    Local(LocalUser),
    Directory(Arc<Directory>, Person),
}

/// Why a name stands for nobody. For the operator only.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unknown {
    NoSuchUser,
    Reserved,
    Ambiguous,
}

impl Accounts {
    /// The user with this name, as their source has them now.
    pub async fn look_up(&self, name: &str) -> Result<Result<User, Unknown>, Refusal> {
        let settings = self.settings();
        match self.find(&settings, &fold(name)).await? {
            Ok(account) => account.user(&settings).await.map(Ok),
            Err(unknown) => Ok(Err(unknown)),
        }
    }

    /// `name` is folded.
    pub(crate) async fn find(&self, settings: &Settings, name: &str) -> Result<Result<Account, Unknown>, Refusal> {
        if !is_home_name(name) {
            return Ok(Err(Unknown::NoSuchUser));
        }
        if let Some(user) = self.services.database.user_named(name).await? {
            return Ok(if user.removed.is_some() { Err(Unknown::Reserved) } else { Ok(Account::Local(user)) });
        }
        let mut people = people_named(settings, name).await?;
        let (directory, person) = match (people.pop(), people.is_empty()) {
            (Some(only), true) => only,
            (Some(_), false) => return Ok(Err(Unknown::Ambiguous)),
            (None, _) => return Ok(Err(Unknown::NoSuchUser)),
        };
        // An entry may have several names. It goes by one, which must be as free of rivals as the one that was typed.
        let own_name = fold(&person.name);
        if own_name != name {
            let hidden = !is_home_name(&own_name) || self.services.database.user_named(&own_name).await?.is_some();
            if hidden || people_named(settings, &own_name).await?.len() != 1 {
                return Ok(Err(Unknown::Ambiguous));
            }
        }
        Ok(Ok(Account::Directory(directory, person)))
    }
}

impl Account {
    pub fn id(&self) -> Box<str> {
        match self {
            Account::Local(user) => local::to_user(user).id,
            Account::Directory(directory, person) => User::id_in(&directory.name, &person.id),
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Account::Local(user) => &user.name,
            Account::Directory(_, person) => &person.name,
        }
    }

    pub async fn password_is_right(&self, password: &Secret, hashing: &Hashing) -> Result<bool, Refusal> {
        match self {
            Account::Local(user) => hashing.verify(password, user.password_hash.as_deref()).await,
            Account::Directory(directory, person) => directory.password_is_right(person, password).await,
        }
    }

    /// Fetches the groups too.
    pub async fn user(&self, settings: &Settings) -> Result<User, Refusal> {
        match self {
            Account::Local(user) => Ok(local::to_user(user)),
            Account::Directory(directory, person) => Ok(User {
                id: self.id(),
                source: directory.name.clone(),
                name: person.name.as_str().into(),
                email: person.email.as_deref().map(Into::into),
                groups: directory::groups_of(person, directory, &settings.directories).await?,
                attributes: person.attributes.clone(),
                edition: Default::default(),
            }),
        }
    }
}

/// Every directory must answer: the one that does not may hold a namesake.
pub(crate) async fn people_named(settings: &Settings, name: &str) -> Result<Vec<(Arc<Directory>, Person)>, Refusal> {
    let mut people = Vec::new();
    for directory in &settings.directories {
        people.extend(directory.people_named(name).await?.into_iter().map(|person| (directory.clone(), person)));
    }
    Ok(people)
}

impl fmt::Display for Unknown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Unknown::NoSuchUser => "no user has this name",
            Unknown::Reserved => "the name belongs to a local user who was removed",
            Unknown::Ambiguous => "the name fits more than one user",
        })
    }
}
