"""Check HEIC photos, and images at the size limit."""

import struct
import subprocess
import sys
import warnings
import zlib

import av
import numpy as np
import pytest
from PIL import Image, ImageOps

from seqloom import SeqloomError
from seqloom.data.images import read_image


def create_box(name, *parts):
    content = b"".join(parts)
    return struct.pack(">I4s", 8 + len(content), name) + content


def encode_heic(pixels, quarter_turns, scratch_path):
    """Wrap one HEVC frame as ISO 23008-12 describes, independently of the library that reads it."""
    height, width, _ = pixels.shape
    with av.open(scratch_path, "w", "mp4") as output:
        options = {"x265-params": "log-level=none:info=0:pools=none", "crf": "10"}
        stream = output.add_stream("libx265", 1, options, width=width, height=height)
        output.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)) + stream.encode())
    with av.open(scratch_path) as video:
        configuration, frame = video.streams.video[0].cctx.extradata, bytes(next(video.demux()))
    flags, file_type = bytes(4), create_box(b"ftyp", b"heic", bytes(4), b"mif1heic")
    properties = create_box(
        b"ipco",
        create_box(b"hvcC", configuration),
        create_box(b"ispe", flags, struct.pack(">II", width, height)),
        create_box(b"irot", bytes([quarter_turns])),
    )
    associations = create_box(b"ipma", flags, struct.pack(">IHB3B", 1, 1, 3, 0x81, 2, 0x83))

    def create_meta(offset):
        return create_box(
            b"meta",
            flags,
            create_box(b"hdlr", flags, bytes(4), b"pict", bytes(13)),
            create_box(b"pitm", flags, b"\0\1"),
            create_box(
                b"iloc", flags, struct.pack(">5H2I", 0x4400, 1, 1, 0, 1, offset, len(frame))
            ),
            create_box(b"iinf", flags, b"\0\1", create_box(b"infe", b"\2\0\0\0\0\1\0\0hvc1\0")),
            create_box(b"iprp", properties, associations),
        )

    meta = create_meta(len(file_type) + len(create_meta(0)) + 8)
    return file_type + meta + create_box(b"mdat", frame)


@pytest.mark.parametrize("quarter_turns", [0, 3])
def test_heic_is_read_upright(tmp_path, quarter_turns):
    pixels = np.full((64, 64, 3), 128, np.uint8)
    pixels[:32, :16] = 200, 40, 40
    content = encode_heic(pixels, quarter_turns, tmp_path / "frame.mp4")
    (path := tmp_path / "photo.heic").write_bytes(content)
    assert (
        np.abs(read_image(str(path), 64) - np.rot90(pixels, quarter_turns).astype(int)).mean() < 6
    )
    path.write_bytes(content[:60])
    with pytest.raises(SeqloomError, match="damaged"):
        read_image(str(path), 64)


@pytest.mark.parametrize("container", ["PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", [1, 2, 6])
def test_tiles_equal_one_resize_of_the_whole_image(tmp_path, container, orientation):
    coarse = np.random.default_rng(0).integers(256, size=(9, 17, 3), dtype=np.uint8)
    (exif := Image.Exif())[0x112] = orientation
    image = Image.fromarray(coarse).resize((2_101, 1_103))
    image.save(path := tmp_path / "a", container, exif=exif, compress_level=1, method=0)
    with Image.open(path) as saved:
        expected = np.asarray(ImageOps.exif_transpose(saved).resize((48, 48)), int)
    assert np.abs(read_image(str(path), 48) - expected).max() <= 4


def write_transparent_png(path, width, height):
    def create_chunk(name, content):
        body = name + content
        return struct.pack(">I", len(content)) + body + struct.pack(">I", zlib.crc32(body))

    path.write_bytes(
        b"\x89PNG\r\n\x1a\n"
        + create_chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 1, 0, 0, 0, 0))
        + create_chunk(b"tRNS", bytes(2))
        + create_chunk(b"IDAT", zlib.compress(bytes(height * (1 + (width + 7) // 8))))
        + create_chunk(b"IEND", b"")
    )


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_a_huge_transparent_png_is_never_converted_whole(tmp_path):
    write_transparent_png(path := tmp_path / "a.png", 8_900, 8_900)
    program = (
        "import sys; from seqloom.data.images import read_image;"
        "print(read_image(sys.argv[1], 224).min(), open('/proc/self/status').read())"
    )
    words = subprocess.check_output([sys.executable, "-c", program, path], text=True).split()
    assert words[0] == "255"
    assert int(words[words.index("VmHWM:") + 1]) < 300_000  # kB; one RGBA copy takes 309,000


@pytest.mark.parametrize("size", [(10_000, 10_000), (1, 1_000_000)])
def test_an_oversized_image_is_rejected_without_changing_warning_filters(tmp_path, size):
    write_transparent_png(path := tmp_path / "a.png", *size)
    Image.init()
    with warnings.catch_warnings(action="error"):
        filters = list(warnings.filters)
        with pytest.raises(SeqloomError, match="too large"):
            read_image(str(path), 48)
        assert warnings.filters == filters
