import ast
import math
import random
import re
from binascii import crc_hqx
from pathlib import Path

import pytest

from upright.firmware_bridge import protocol
from upright.firmware_bridge.faults import Fault
from upright.firmware_bridge.protocol import LAYOUTS, Command, Hello, Parser, State, encode, encode_command, signed

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "protocol.md").read_text(encoding="utf-8")
VECTORS = re.findall(r"^(\w+)(\(.*\))\n((?:  [0-9a-f ]+\n)+)", PAGE, re.MULTILINE)
STATE = State(7, 140_000, -1200, 1200, 16384, 350, 0, 0x1C, 0, 3)


def random_message(rng):
    message, (_, layout) = rng.choice(list(LAYOUTS.items()))
    return message(*layout.unpack(bytes(rng.choice([0, 0, 0x3F, rng.randrange(0x7F)]) for _ in range(layout.size))))


def test_the_page_has_a_vector_for_every_message():
    assert {name for name, _, _ in VECTORS} == {message.__name__ for message in LAYOUTS}


@pytest.mark.parametrize(("name", "fields", "frame"), VECTORS)
def test_the_pages_vectors_hold(name, fields, frame):
    message = getattr(protocol, name)(*ast.literal_eval(fields.replace(")", ",)")))
    assert encode(message) == bytes.fromhex(frame)
    assert Parser().feed(bytes.fromhex(frame)) == [message]


def test_the_pages_checksum_is_ours():
    assert f"`123456789` is `0x{crc_hqx(b'123456789', 0xFFFF):04X}`" in PAGE


@pytest.mark.parametrize("message", LAYOUTS)
def test_the_page_gives_every_field_in_order_with_its_type(message):
    kind, layout = LAYOUTS[message]
    section = PAGE.split(f"### {message.__name__}, kind 0x{kind:02X}")[1].split("\n#")[0]
    rows = re.findall(r"^\| `(\w+)` \| (\w+) \|", section, re.MULTILINE)
    codes = {"u8": "B", "i8": "b", "u16": "H", "i16": "h", "u32": "I", "i32": "i", "f32": "f"}
    assert ("tick", *(name for name, _ in rows)) == message._fields
    assert "<H" + "".join(codes[code] for _, code in rows) == layout.format.replace("26f", "f" * 26)


@pytest.mark.parametrize("fault", list(Fault)[1:])
def test_each_fault_has_a_cause_advice_and_a_place_in_the_docs(fault):
    assert re.fullmatch(r"[A-Z][^:]+: [a-z].+\.", fault.sentence)
    assert f"| `{fault.label}` |" in (DOCS / "safety.md").read_text(encoding="utf-8")
    assert fault >= Fault.RESET or f"| {fault.value} | `{fault.label}` |" in PAGE


def test_a_tick_and_its_answer_fit_in_a_millisecond_at_the_default_baud():
    assert (len(encode(STATE)) + len(encode_command(7, 1.0))) * 10 / 500_000 <= 0.0008


def test_messages_survive_any_cutting_of_the_stream():
    rng, parser, received = random.Random(0), Parser(), []
    sent = [random_message(rng) for _ in range(2000)]
    stream = b"".join(map(encode, sent))
    while stream:
        cut = rng.randint(1, 90)
        received += parser.feed(stream[:cut])
        stream = stream[cut:]
    assert received == sent
    assert [type(message) for message in received] == [type(message) for message in sent]
    assert parser.damaged == 0


@pytest.mark.parametrize("message", [STATE, Command(0, 0), Command(513, -32767)])
def test_no_one_or_two_flipped_bits_get_through(message):
    frame = encode(message)
    bits, whole = 8 * len(frame), int.from_bytes(frame)
    for first in range(bits):
        for second in range(first + 1):
            damaged = (whole ^ (1 << first | 1 << second)).to_bytes(len(frame))
            assert Parser().feed(damaged + b"\0") in ([], [message])


def test_fuzzed_frames_never_raise_or_hide_the_next_good_one():
    rng, parser, wrong = random.Random(1), Parser(), 0
    for _ in range(20_000):
        message = random_message(rng)
        data = bytearray(encode(message))
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(data) + 1)
            data[at : at + rng.randint(0, 3)] = rng.randbytes(rng.choice([0, 1, 1, 2, 300]))
        *before, last = parser.feed(bytes(data) + b"\0" + encode(STATE))
        assert last == STATE
        wrong += any(encode(other) != encode(message) for other in before)
    assert wrong == 0


def test_a_good_checksum_does_not_pass_a_wrong_length_or_kind():
    parser = Parser()
    bodies = [bytes([kind]) + bytes(size) for kind in range(256) for size in range(protocol.LONGEST_FRAME - 5)]
    assert len(parser.feed(b"".join(map(protocol.frame, bodies)))) == len(LAYOUTS)
    assert parser.damaged == len(bodies) - len(LAYOUTS)


def test_endless_noise_takes_no_memory():
    parser = Parser()
    for _ in range(100):
        assert parser.feed(b"\x55" * 10_000) == []
    assert len(parser._partial) <= protocol.LONGEST_FRAME
    assert parser.feed(b"\0" + encode(Hello())) == [Hello()]


@pytest.mark.parametrize("command", [math.nan, math.inf, -1.001])
def test_what_is_not_a_command_cannot_be_framed(command):
    with pytest.raises(ValueError, match="not a command"):
        encode_command(0, command)


def test_the_quick_path_frames_the_same_command():
    assert encode_command(0x10005, -0.5) == encode(Command(5, -16384))


def test_differences_cross_a_rollover():
    assert signed(-(2**31) + 2 - (2**31 - 3)) == 5
    assert signed(4090 - 3, 12) == -9
