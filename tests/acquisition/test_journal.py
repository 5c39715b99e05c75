from concurrent.futures import ThreadPoolExecutor

from hypothesis import given
from hypothesis import strategies as st

from acquisition.campaign import Campaign
from acquisition.journal import Journal


def test_the_journal_continues_after_a_truncated_line(tmp_path):
    journal = Campaign.open_or_create(tmp_path).journal
    journal.append("note", text="first")
    journal.path.write_bytes(journal.path.read_bytes() + b'{"kind": "no')
    journal.append("note", text="second")
    assert [entry["text"] for entry in journal.read_entries("note")] == ["first", "second"]


@given(st.data())
def test_a_line_truncated_by_a_crash_is_not_corruption(tmp_path_factory, data):
    journal = Journal(tmp_path_factory.mktemp("journal") / "journal.jsonl")
    journal.append("take", durable=False, text='ü "x"', values=[None, True, -1.5e-7, float("-inf")], tags={})
    line = journal.path.read_bytes()
    journal.path.write_bytes(
        line[: data.draw(st.integers(0, len(line)))] + bytes(data.draw(st.integers(0, 9)))
    )
    journal.append("event", durable=False)
    assert not journal.is_corrupt()


def test_concurrent_writers_lose_no_entry(tmp_path):
    journal = Journal(tmp_path / "journal.jsonl")

    def append_entries(writer):
        for number in range(300):
            journal.append("event", durable=number == 0, writer=writer, number=number)

    with ThreadPoolExecutor(4) as executor:
        list(executor.map(append_entries, range(4)))
    assert len({(entry["writer"], entry["number"]) for entry in journal.read_entries()}) == 1200
    assert not journal.is_corrupt()
