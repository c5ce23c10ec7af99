"""Keeps waiting notices with their channel when an owner's list of channels is edited."""

from collections.abc import Mapping, Sequence

from watchd.config.channels import Channel
from watchd.privacy.redactor import Redactor
from watchd.store.database import Store

_SCOPE = "channels"


def endpoint_of(channel: Channel, hasher: Redactor) -> str:
    """The same for all channels that send to one address. It is stored, and an address may hold a secret."""
    return hasher.exact(channel.model_dump(include={"webhook", "apprise", "mqtt", "topic"}), size=8)


def follow_edits(store: Store, owners: Mapping[str, Sequence[Channel]], hasher: Redactor) -> None:
    present = {owner: [endpoint_of(each, hasher) for each in channels] for owner, channels in owners.items()}
    if present != store.key_values.read(_SCOPE):
        store.key_values.lock(_SCOPE)  # nodes are reloaded together, and a second move would undo the first
        earlier = store.key_values.read(_SCOPE)
        for owner in earlier.keys() & present.keys():
            store.notices.move_deliveries(owner, _new_positions(earlier[owner], present[owner]))
        store.key_values.write(_SCOPE, dict.fromkeys(earlier) | present)
    store.notices.give_up_on_missing_channels({owner: len(channels) for owner, channels in owners.items()})


def _new_positions(old: list[str], new: list[str]) -> dict[int, int]:
    """A new address is taken for the correction of one that has gone. The rest move past the end."""
    free, moves = list(range(len(new))), {}
    for at, endpoint in enumerate(old):
        if (same := next((each for each in free if new[each] == endpoint), None)) is not None:
            moves[at] = same
            free.remove(same)
    gone = [at for at in range(len(old)) if at not in moves]
    return moves | dict(zip(gone, [*free, *range(len(new), len(new) + len(gone))], strict=False))
