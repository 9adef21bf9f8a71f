// A login form left waiting in a background tab moves on by itself if its user has signed in from another.
document.addEventListener("visibilitychange", () => {
  const form = document.querySelector("form[data-reload]");
  if (form && !document.hidden && !form.username.value && !form.password.value) location.reload();
});
