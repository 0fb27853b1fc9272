"""The chart as a Mermaid state diagram."""

from lmwire.statechart import State
from lmwire_statecharts.arrows import COLOURS, INITIAL, INK, Fired, arrows, look, triggers


def mermaid(fired: Fired = ()) -> str:
    lines = [f"[*] --> {INITIAL}"]
    for arrow in arrows():
        label = "<br/>".join([triggers(arrow, fired), *arrow.actions])
        lines.append(f"{arrow.source} --> {arrow.dest}: {label}")
    for name, (fill, outline) in COLOURS.items():
        if states := [state for state in State if look(state, fired) == name]:
            lines.append(f"classDef is_{name} fill:{fill},stroke:{outline},color:{INK}")
            lines.append(f"class {','.join(states)} is_{name}")
    return "stateDiagram-v2\n" + "".join(f"    {line}\n" for line in lines)
