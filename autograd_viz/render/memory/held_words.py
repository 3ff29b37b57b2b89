"""The sentences about what holds the memory: what was counted, how, and what was left out."""

from collections import Counter
from collections.abc import Iterator

from ...sentences import Template, listing, paragraph, say, say_count
from ...snapshots import Holdings, Purpose
from ..terms import name, op_name, size_in_bytes

PURPOSES = {
    Purpose.PARAMETERS: Template("parameters"),
    Purpose.BUFFERS: Template("buffers"),
    Purpose.GRADIENTS: Template("gradients"),
    Purpose.OPTIMIZER: Template("optimizer state"),
    Purpose.SAVED: Template("saved tensors"),
}


def totals(holdings: Holdings) -> dict[Purpose, int]:
    found = dict.fromkeys(Purpose, 0)
    for each in holdings.counted:
        found[each.purpose] += each.nbytes
    return found


def held_sentence(holdings: Holdings) -> str:
    return paragraph(*_counted(holdings), *_not_counted(holdings))


def held_note(holdings: Holdings) -> str:
    """How the bytes were shared out."""
    sentences = [say("Each storage counts once, in the first column that fits.")]
    if totals(holdings)[Purpose.SAVED]:
        sentences += [
            say("A saved tensor goes with the first operation that saved it."),
            say(
                "An operation with no parameter, such as an activation or the loss, "
                "goes with the layer before it."
            ),
        ]
        if holdings.has_ties:
            sentences.append(say("Every use of a tied weight goes with its first module."))
    sentences.append(
        say("Other variables, temporary results and the allocator's cache are not counted.")
    )
    return paragraph(*sentences)


def _counted(holdings: Holdings) -> Iterator[str]:
    by_purpose = +Counter(totals(holdings))
    if not by_purpose:
        yield say("No bytes were counted.")
        return
    parts = (
        say("{size} of {purpose}", size=size_in_bytes(nbytes), purpose=PURPOSES[purpose]())
        for purpose, nbytes in by_purpose.most_common()
    )
    total = size_in_bytes(by_purpose.total())
    if holdings.packed or holdings.secretive or holdings.unsized or not holdings.complete:
        yield say("At least {total} is held: {parts}.", total=total, parts=listing(parts))
    elif len(by_purpose) == 1:
        yield say("Held: {part}.", part=listing(parts))
    else:
        yield say("{total} is held: {parts}.", total=total, parts=listing(parts))
    devices, savers = Counter[str](), Counter[str]()
    for each in holdings.counted:
        devices[each.device] += each.nbytes
        savers[op_name(each.saver)] += each.nbytes * (each.purpose is Purpose.SAVED)
    if set(devices) != {"cpu"}:
        places = (
            say("{size} on {device}", size=size_in_bytes(nbytes), device=device)
            for device, nbytes in devices.most_common()
        )
        yield say("That is {places}.", places=listing(places))
    if len(+savers) > 1:
        op, nbytes = savers.most_common(1)[0]
        yield say(
            "Of the operations, {op} saved the most: {size}.", op=op, size=size_in_bytes(nbytes)
        )


def _not_counted(holdings: Holdings) -> Iterator[str]:
    if holdings.is_freed and totals(holdings)[Purpose.SAVED]:
        yield say("backward() has already freed other saved tensors.")
    elif holdings.is_freed:
        yield say("backward() has already freed the saved tensors.")
    elif not holdings.has_graph:
        yield say("To count saved tensors, pass a loss that has a graph.")
    if "optimizer" not in holdings.asked:
        yield say("To count optimizer state, pass the optimizer.")
    if "module" not in holdings.asked:
        yield say("To count all parameters and buffers, pass the model.")
    if holdings.others:
        yield say(
            "Left out, since it fits no column: {size} in {names}.",
            size=size_in_bytes(sum(nbytes for _, nbytes in holdings.others)),
            names=listing((name(label) for label, _ in holdings.others), 2),
        )
    if holdings.packed:
        yield say_count(
            "A checkpoint or a hook took {n} saved tensor. "
            "What it keeps out of sight is unknown, and not counted.",
            "Checkpoints or hooks took {n} saved tensors. "
            "What they keep out of sight is unknown, and not counted.",
            holdings.packed,
        )
    if holdings.secretive:
        yield say(
            "What {ops} saved is unknown, and not counted.",
            ops=listing(dict.fromkeys(map(op_name, holdings.secretive)), 2),
        )
    if holdings.unsized:
        yield say_count(
            "The size of {n} tensor is unknown, and not counted.",
            "The sizes of {n} tensors are unknown, and not counted.",
            holdings.unsized,
        )
    if holdings.on_meta:
        yield say(
            "Tensors on the meta device hold no memory. With values, they would take {size}.",
            size=size_in_bytes(holdings.on_meta),
        )
    if holdings.lazy:
        yield say_count(
            "{n} lazy tensor has no memory before the first forward pass.",
            "{n} lazy tensors have no memory before the first forward pass.",
            holdings.lazy,
        )
    if not holdings.complete:
        yield say("The graph is too large to read in full, so more may be held.")
