"""What FFmpeg keeps quiet about in an Ogg: the links of a chain, dropped pages, and a cut."""

from itertools import pairwise
from typing import BinaryIO

import av

from sonoprism.audio.decoding.parts import Part, find_all, read_at

# RFC 3533: a page has a header, a table of segment lengths, and the segments.
PAGE, PAGE_HEADER = b"OggS\0", 27
LONGEST_PAGE = PAGE_HEADER + 255 + 255 * 255
FIRST_PAGE = PAGE + b"\2" + bytes(8)  # it begins a stream, at time 0
FLAGS_AT, ENDS_STREAM = 5, 4
TRAILER = 255  # bytes that may follow the last page, as an ID3v1 tag does


class Pages:
    """Notices the pages that FFmpeg drops for a wrong checksum, by the bytes that no packet accounts for."""

    def __init__(self, file: BinaryIO, part: Part) -> None:
        self._file, self._part = file, part
        self._page = self._end = 0  # offsets in the part: the latest page, and the end of its latest packet
        self.is_first = self.skipped = False  # of the latest page: whether bytes were lost just before it

    def turns_to(self, packet: av.Packet) -> bool:
        """Counts a packet, and says whether it is the first of a page."""
        if turns := (page := packet.pos or 0) > self._page:
            self.is_first = not self._page
            self.skipped = self._lost_before(page) if self.is_first else page - self._end > PAGE_HEADER
            self._page, self._end = page, max(self._end, page) + PAGE_HEADER
        self._end += packet.size + packet.size // 255 + 1  # with its entries in the page's table
        return turns

    def lost_the_end(self) -> bool:
        flags = sum(self._read(self._page + FLAGS_AT, 1))
        return not flags & ENDS_STREAM and self._part.end - self._part.start - self._end > TRAILER

    def _lost_before(self, first_sound: int) -> bool:
        """Whether anything but headers comes first. Their pages have a time of 0, or none."""
        offset = 0
        while offset < first_sound:
            head = self._read(offset, PAGE_HEADER + 255)
            if not head.startswith(PAGE) or int.from_bytes(head[6:14], "little", signed=True) > 0:
                return True
            offset += _page_length(head)
        return False

    def _read(self, offset: int, size: int) -> bytes:
        return read_at(self._file, self._part.start + offset, size)


def ogg_parts(file: BinaryIO, first: int, size: int) -> list[Part]:
    """One for each link, because FFmpeg stops at a link whose rate, channels or codec differ."""
    starts, group_end = [first], first
    for offset in find_all(file, first, size, FIRST_PAGE):
        if offset != group_end:  # the streams of one link, as sound and picture, begin together
            starts.append(offset)
        group_end = offset + _page_length(read_at(file, offset, PAGE_HEADER + 255))
    return [Part(start, end, _is_cut(file, start, end)) for start, end in pairwise([*starts, size])]


def _is_cut(file: BinaryIO, start: int, end: int) -> bool:
    """Whether the last page is incomplete. Many recorders omit the end-of-stream flag, so it is no guide."""
    tail = read_at(file, offset := max(end - LONGEST_PAGE, start), end - offset)
    page = tail[tail.rfind(PAGE) :]
    return len(page) < PAGE_HEADER or len(page) < _page_length(page)


def _page_length(page: bytes) -> int:
    segments = sum(page[PAGE_HEADER - 1 : PAGE_HEADER])
    return PAGE_HEADER + segments + sum(page[PAGE_HEADER : PAGE_HEADER + segments])
