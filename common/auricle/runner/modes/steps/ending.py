"""How a job ends whose recipe withheld the model."""

from auricle.errors import NoModel
from auricle.run.folder import RunFolder


def require_model(run: RunFolder) -> None:
    """An export that holds only a README is none. The exit status says so, for the script that would ship it next."""
    if [path.name for path in run.export.glob("*")] == ["README.md"]:
        raise NoModel(f"Finished with no model, and {run.export / 'README.md'} says why. See also report.html.")
