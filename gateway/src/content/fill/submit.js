// As Enter would: with the first button's name and value, and past any field that is named like a form's methods.
addEventListener("load", () => setTimeout(() => {
  const form = document.querySelector("form[data-portcullis]");
  const buttons = document.querySelectorAll(":is(button, input):enabled");
  const own = [...buttons].filter((button) => button.form === form);
  HTMLFormElement.prototype.requestSubmit.call(form, own.find(({ type }) => ["submit", "image"].includes(type)));
}));
