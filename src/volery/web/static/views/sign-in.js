import { h } from "../dom.js";
import { problem } from "../parts.js";
import { keepToken, token } from "../token.js";
import { t } from "../words.js";

export function signInForm() {
  const onsubmit = (event) => {
    event.preventDefault();
    keepToken(event.target.token.value);
    location.reload();
  };
  return h(
    "main.page.narrow",
    h(
      "form.card.stack",
      { onsubmit },
      h("h1", t("signIn.title")),
      h("p.muted", t("signIn.where")),
      h(
        "label.field",
        t("signIn.token"),
        h("input", {
          name: "token",
          type: "password",
          required: true,
          autofocus: true,
          autocomplete: "current-password",
        }),
      ),
      problem(token() && t("signIn.wrong")),
      h("button.primary", t("signIn.submit")),
    ),
  );
}
