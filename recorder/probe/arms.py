"""Chooses the parts of `observation.state` and `action`, and puts both in one order."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import product

import numpy as np

from recorder.probe import words as known
from recorder.probe.parts import ProbedPart
from recorder.probe.words import among, telling, words_of

STATE, ACTION = "observation.state", "action"
_PREFIXES = {"state": "observation", "command": "action", "leader": "teleop"}
_LARGEST_FLATTENED = 16  # a 4x4 pose
_ENOUGH_MESSAGES = 10  # to call a field constant
_TRACKING_ERROR = 0.03  # between a joint and its command, as a share of the range of the arm's joint values

Pairs = dict[ProbedPart, ProbedPart]  # the state that each command or leader part moves


def arrange(parts: Sequence[ProbedPart]) -> tuple[dict[str, list[ProbedPart]], Pairs]:
    """Returns the parts by feature. `parts` are those of the robot, its commands and its leaders."""
    features: dict[str, list[ProbedPart]] = defaultdict(list)
    main: dict[str, list[ProbedPart]] = {kind: [] for kind in _PREFIXES}
    ordered = sorted(parts, key=lambda part: _place(part, parts))
    for part in ordered:
        if aside := _aside(part, [other for other in parts if other.role.kind == part.role.kind]):
            features[aside].append(part)
        else:
            main[part.role.kind].append(part)
    state, commands = main["state"], main["command"]
    pairs, leads = _paired(commands, state), _paired(main["leader"], state)
    driving = [*commands, *leads]
    action = list(commands)
    for part in main["leader"]:
        if part in leads:
            is_spare = leads[part] in pairs.values()
        else:
            is_spare = any(
                o.is_gripper == part.is_gripper
                and not o.is_base
                and (o.side == part.side or not (o.side and part.side))
                for o in driving
            )
        if is_spare:
            part.role = part.role._replace(why=f"{part.role.why}, but another part drives that arm")
        (features["teleop.leader"] if is_spare else action).append(part)
    pairs |= {part: moved for part, moved in leads.items() if part in action}
    for part, moved in pairs.items():
        _follow_order(part, moved)
    order = {part: place for place, part in enumerate(ordered)}
    action.sort(key=lambda part: order[pairs.get(part, part)])
    return {key: each for key, each in ({STATE: state, ACTION: action} | features).items() if each}, pairs


def _place(part: ProbedPart, parts: Sequence[ProbedPart]) -> tuple[bool, bool, bool, str, bool]:
    """Arm by arm, each before its gripper. Poses that joints imply go last, where the action needs no match."""
    is_implied = part.is_pose and _has_joints(part, [other for other in parts if other.role.kind == part.role.kind])
    return is_implied, part.is_base, not part.side, part.side.zfill(5), part.is_gripper


def _has_joints(part: ProbedPart, peers: Sequence[ProbedPart]) -> bool:
    return any(peer.is_joints and peer.quantity == "position" and peer.side in (part.side, "") for peer in peers)


def _aside(part: ProbedPart, peers: Sequence[ProbedPart]) -> str | None:
    """The feature for a part that belongs in neither the state nor the action. `peers` have the same role."""
    kind, quantity = part.role.kind, part.quantity
    prefix, near = _PREFIXES[kind], [peer for peer in peers if peer.topic is part.topic]
    if len(part.shape) > 1 and part.size > _LARGEST_FLATTENED:
        return _because(part, f"{prefix}.{part.stem() or 'array'}", "it is an array")
    part.shape = (part.size,)
    if quantity == "acceleration" or (quantity == "effort" and kind != "command"):
        return _because(part, f"{prefix}.{quantity}", f"named as {quantity}")
    if quantity in ("velocity", "effort") and any(_is_position_of(part, peer) for peer in peers):
        return _because(part, f"{prefix}.{quantity}", f"named as {quantity}")
    has_named_joints = any(peer.size > 1 and among(peer.words, known.POSITION) and peer.is_joints for peer in near)
    if quantity == "unknown" and has_named_joints and not part.is_gripper and not among(part.words, known.COMMAND):
        return _because(part, f"{prefix}.other", "its name is not known")
    if part.is_pose and kind == "command" and not part.is_base and _has_joints(part, near):
        return _because(part, "action.pose", "its joints are commanded too")
    is_still = len(part.topic.arrivals) > _ENOUGH_MESSAGES and not any(field.changes for field in part.fields)
    is_named_joint = part.is_gripper or among(part.words, known.POSITION | known.BODY | known.VELOCITY)
    may_be_fixed = part.size > 7 if part.is_pose and part.size > 1 else part.size == 1 and not is_named_joint
    if kind == "state" and is_still and may_be_fixed and any(peer.fields[0].changes for peer in near):
        return _because(part, "observation.settings", "it never changed, though the joints did")
    return None


def _because(part: ProbedPart, feature: str, why: str) -> str:
    part.role = part.role._replace(why=why)
    return feature


def _is_position_of(rate: ProbedPart, part: ProbedPart) -> bool:
    """A base that sends only its velocity has none."""
    if part.quantity != "position" or (part.side, part.is_base) != (rate.side, rate.is_base):
        return False
    if rate.is_pose and part.is_pose:
        return rate.topic is part.topic
    return rate.size == part.size and rate.is_pose == part.is_pose


def _paired(drivers: Sequence[ProbedPart], state: Sequence[ProbedPart]) -> Pairs:
    has_sides = any(part.side for part in state)
    scored = [(_likeness(one, other, has_sides), one, other) for one, other in product(drivers, state)]
    pairs: Pairs = {}
    for likeness, driver, moved in sorted(scored, key=lambda entry: entry[0] or (), reverse=True):
        if likeness and driver not in pairs and moved not in pairs.values():
            pairs[driver] = moved
    return pairs


def _likeness(driver: ProbedPart, moved: ProbedPart, has_sides: bool) -> tuple[bool, bool, int] | None:
    if among(driver.all_words, known.JOYSTICK) and driver.role.kind == "leader" and not driver.is_gripper:
        return None
    if _keys(driver) and set(_keys(driver)) <= set(_keys(moved)) and driver.side == moved.side:
        return True, driver.size == moved.size, len(set(telling(driver.all_words)) & set(moved.all_words))
    if (driver.is_gripper, driver.is_pose, driver.is_base) != (moved.is_gripper, moved.is_pose, moved.is_base):
        return None
    # One of the two may have a gripper among its joints.
    is_near = driver.is_pose or driver.is_gripper or (abs(driver.size - moved.size) <= 2 < min(driver.size, moved.size))
    if (has_sides and driver.side != moved.side) or not (is_near or driver.size == moved.size):
        return None
    return False, driver.size == moved.size, len(set(telling(driver.all_words)) & set(moved.all_words))


def _keys(part: ProbedPart) -> list[str]:
    """Its names, such that `leader_elbow` equals `follower_elbow`."""
    return [" ".join(telling(words_of(name))) or name for name in part.names or ()]


def _follow_order(driver: ProbedPart, moved: ProbedPart) -> None:
    own, wanted = _keys(driver), _keys(moved)
    is_fixed = "," in driver.field and len(driver.fields) == 1  # its protocol chose the path
    if own and not is_fixed and own != wanted and len(set(own)) == len(own) and set(own) <= set(wanted):
        driver.reorder([own.index(key) for key in wanted if key in own])
    elif not own and wanted and driver.size == moved.size and len(driver.shape) == 1:
        how = "assumed to be in the state's order"
        if not is_fixed and (order := _order_by_value(driver, moved)):
            driver.names = [name for _, name in sorted(zip(order, moved.names or (), strict=True))]
            driver.reorder(order)
            how = "put in the state's order, by its values"
        driver.role = driver.role._replace(why=f"{driver.role.why or 'a command'}; {how}")


def _order_by_value(command: ProbedPart, moved: ProbedPart) -> list[int] | None:
    """The place of each joint in a command without names, if its values show that this is not the state's order.

    ros2_control lists the joints of `/joint_states` in an order of its own, and a controller's as configured.
    """
    if command.role.kind != "command" or not (command.is_joints and moved.is_joints):
        return None
    state, sent = moved.latest(), command.latest()
    if len(sent) != len(state) or not np.isfinite(state - sent).all():
        return None
    is_near = abs(state[:, None] - sent) <= _TRACKING_ERROR * np.ptp(state)
    astray = np.flatnonzero(~is_near.diagonal())
    matches = is_near[np.ix_(astray, astray)]
    if not len(astray) or (matches.sum(axis=0) != 1).any() or (matches.sum(axis=1) != 1).any():
        return None
    order = np.arange(len(state))
    order[astray] = astray[matches.argmax(axis=1)]
    return [int(place) for place in order]
