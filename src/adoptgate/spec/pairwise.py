"""What a judge is asked when it compares two answers."""

from typing import Literal, Self

from pydantic import model_validator

from adoptgate.spec import templates
from adoptgate.spec.fields import Name, Pattern, Strict, Text
from adoptgate.text import code

Preference = Literal["first", "second", "tie"]


class Pairwise(Strict):
    instructions: Text = ""
    """What makes one answer better. Defaults to what each judge's rubric asks for."""
    prompt: Text | None = None
    """The team's own prompt, with `{{ first }}`, `{{ second }}` and any column filled in."""
    pattern: Pattern | None = None
    """Finds the verdict in a reply to `prompt`: the first group. Without it, JSON is read."""
    verdicts: dict[Name, Preference] = {"first": "first", "second": "second", "tie": "tie"}
    """What each verdict of your own prompt means, such as `{a: first, b: second}`."""

    @model_validator(mode="after")
    def _one_prompt(self) -> Self:
        if self.prompt is None:
            if self.model_fields_set & {"pattern", "verdicts"}:
                raise ValueError(
                    "`pattern` and `verdicts` read replies to your own prompt. Add it."
                )
        elif self.instructions:
            raise ValueError(
                "`prompt` is sent word for word, so `instructions` would be lost. "
                "Move them into the prompt."
            )
        elif logic := templates.logic(self.prompt):
            raise ValueError(f"{code(logic)} would not be filled in. Use plain `{{{{ column }}}}`.")
        elif not {"first", "second"} <= set(templates.columns(self.prompt)):
            raise ValueError(
                "The prompt does not show both answers. Add `{{ first }}` and `{{ second }}`."
            )
        if not {"first", "second"} <= set(self.verdicts.values()):
            raise ValueError("Either answer must be able to win. Map a verdict to each.")
        return self
