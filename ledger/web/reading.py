"""The choices of every page that reads a file."""

from django import forms

from ledger import charsets
from ledger.errors import Problem
from ledger.intake.options import Advice, BrokenQuote, DoubtfulQuote, OptionNeeded, ReadOptions, WrongEncoding

ADVICE: Advice = {
    WrongEncoding: "Choose the file's encoding under Encoding, or save it as UTF-8.",
    BrokenQuote: f"If quotes are ordinary characters in this file, say so under Quotes. {BrokenQuote.advice}",
    DoubtfulQuote: "Under Quotes, say whether they are ordinary characters or wrap values.",
}


class ReadForm(forms.Form):
    encoding = forms.ChoiceField(choices=[("", "As usual"), *charsets.COMMON.items()], required=False)
    quotes = forms.TypedChoiceField(
        choices=[("", "As usual"), ("no", "Ordinary characters"), ("yes", "Always wrap values")],
        coerce=lambda choice: choice == "yes",
        empty_value=None,
        required=False,
    )

    def options(self) -> ReadOptions:
        for name, errors in self.errors.items():
            raise Problem(f"{self[name].label}: {errors[0]}")
        given = self.cleaned_data
        return ReadOptions(**{name: given[name] for name in ReadOptions.__struct_fields__ if name in given})


def in_words(problem: Problem, advice: Advice = ADVICE) -> str:
    return problem.advised(advice) if isinstance(problem, OptionNeeded) else str(problem)
