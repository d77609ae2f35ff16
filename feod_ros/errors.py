"""Errors that a user can act on."""


class FeodError(Exception):
    """A bad file, parameter or set-up. Commands print its message as one line, with no traceback."""


class MalformedMessageError(FeodError):
    """One message cannot be used. Whoever reads the stream counts it and goes on."""


class DownloadError(FeodError):
    """Pretrained weights are not cached, and could not be fetched."""


def one_line(error: BaseException) -> str:
    """An error that is not ours or the system's is named too."""
    text = " ".join(str(error).split())
    return text if isinstance(error, FeodError | OSError) else f"{type(error).__name__}: {text}"
