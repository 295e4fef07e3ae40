"""The wording that every instrument's verdict shares."""


def about(subject: str | None, verdict: str) -> str:
    """Name the subject in a verdict's own sentence, if it is not the user's own model.

    >>> about("the network rebuilt from m.pt", "The words generate C3.")
    'For the network rebuilt from m.pt, the words generate C3.'
    """
    return f"For {subject}, {verdict[0].lower()}{verdict[1:]}" if subject else verdict
