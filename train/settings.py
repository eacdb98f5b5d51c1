"""The settings that every method has, and how to change any method's settings by name."""

from collections.abc import Mapping
from dataclasses import Field, dataclass, replace
from typing import Any

from upright.files.errors import BadInput
from upright.files.validation import checked_field, declared_fields, number, suggestion
from upright.train.policy import TEMPERATURE_RANGE

MAX_HIDDEN_LAYERS = 8  # far more than these tasks need: a longer list is probably a mistake


def setting(default: Any, help: str, low: float = 0, high: float | None = None) -> Any:
    """A numeric setting with its line of help. A setting whose default is an int or a tuple takes whole numbers."""
    return number(low, high, whole=isinstance(default, int | tuple), help=help, default=default)


@dataclass(frozen=True)
class CommonSettings:
    round_steps: int = setting(6_000_000, "steps in the first round, over which a learning rate falls to 0", 1)
    rounds: int = setting(5, "rounds before giving up; each is 1.5 times as long as the one before", 1, 100)
    envs: int = setting(1024, "environments that run side by side", 1, 100_000)
    discount: float = setting(0.99, "the discount factor γ, for each step", 0, 1)
    hidden: tuple[int, ...] = setting((32, 32), "the widths of an mlp's hidden layers", 1, 1024)
    temperature: float = setting(1.0, "the softmax temperature, which divides the logits", *TEMPERATURE_RANGE)
    bins: int = setting(0, "a table's bins for each continuous value; 0 picks as many as make 256 cells", 0, 4096)
    first_logit: float = setting(0.0, "the initial logit of the first action; the others start at 0", -20, 20)
    effort_cost: float = setting(0.0, "on a rig, the cost of a full command; 5 swings up more gently", 0, 100)
    change_cost: float = setting(1.0, "on a rig, a factor on the cost of changing the command; 30 is quieter", 0, 1000)
    randomisation: float = setting(1.0, "on a rig, a factor on how far the rigs of training vary", 0, 2)


RIG_SETTINGS = ("effort_cost", "change_cost", "randomisation")  # these change the task, and not the method


def with_changes[AnySettings: CommonSettings](settings: AnySettings, changes: Mapping[str, Any]) -> AnySettings:
    """A copy of `settings` with these changes, each checked. A value may be text, as typed on a command line."""
    specs = declared_fields(settings)
    for name in changes:
        if name not in specs:
            raise BadInput(
                f"There is no setting `{name}`{suggestion(name, specs)}; this method has {', '.join(specs)}."
            )
    return replace(settings, **{name: _checked(value, specs[name]) for name, value in changes.items()})


def _checked(value: Any, spec: Field[Any]) -> Any:
    subject = f"The setting `{spec.name}`"
    if not isinstance(spec.default, tuple):
        return checked_field(subject, _as_number(value), spec)
    parts = value if isinstance(value, list | tuple) else str(value).replace("x", ",").split(",")
    widths = tuple(checked_field(subject, _as_number(part), spec) for part in parts if part != "")
    if len(widths) > MAX_HIDDEN_LAYERS:
        raise BadInput(f"{subject} takes at most {MAX_HIDDEN_LAYERS} numbers.")
    return widths


def _as_number(value: Any) -> Any:
    """Text such as "2e6", or one of numpy's numbers, as a Python number. Anything else is returned as it is."""
    try:
        parsed = float(value)
    except OverflowError:
        return float("inf")
    except TypeError, ValueError:
        return value
    return int(parsed) if parsed.is_integer() else parsed
