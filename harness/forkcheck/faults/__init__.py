"""The faults, one action to a module: how its kinds are drawn or aimed, and how it is described, simplified and fired.

A new fault has its name and its data in `model.faults`, a module here, and a place in `EFFECTS`.
"""

from typing import Any

from forkcheck.faults import fail, hold, kill, stillbirth, storm
from forkcheck.faults.interface import Draw, Effect
from forkcheck.model.faults import Action, Fail, Fault, Hold, Signal, Stillbirth, Storm

EFFECTS: dict[type[Action], type[Effect[Any]]] = {
    Signal: kill.SignalEffect,
    Storm: storm.StormEffect,
    Hold: hold.HoldEffect,
    Fail: fail.FailEffect,
    Stillbirth: stillbirth.StillbirthEffect,
}
DRAWN = {kind: draw for effect in EFFECTS.values() for kind, draw in effect.drawn.items()}


def effect_of(fault: Fault) -> Effect[Any]:
    return EFFECTS[type(fault.action)](fault.action)


def faults_of(draw: Draw) -> list[Fault]:
    return DRAWN[draw.kind](draw)
