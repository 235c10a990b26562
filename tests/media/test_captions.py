import json
from pathlib import Path

import pytest

from c2r.errors import UserError
from c2r.media.captions import Captions
from c2r.media.decoding.containers import VIDEO_SUFFIXES
from c2r.prepare.footage.sources import find_sources

CAPTION = "A café, at night"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "day").mkdir()
    (tmp_path / "day/Shot.1.MP4").touch()
    (tmp_path / "day/._Shot.1.MP4").touch()
    return tmp_path


@pytest.mark.parametrize(
    "text",
    [
        f'file_name,caption\nday/Shot.1.MP4,"{CAPTION}"\n',
        f'\ufefffile_name,caption\r\n\r\n,\r\nday/Shot.1.MP4,"{CAPTION}"\r\n',
        f"File Name;Caption\nday\\shot.1.mp4;{CAPTION}\n",
        f"My footage, 2026\n\ncaption\tfps\tfile_name\n{CAPTION}\t25\t./day/Shot.1.MP4",
        f'sep=,\nvideo, prompt,,\nday/Shot.1, "{CAPTION}",,\n',
    ],
)
def test_tables_as_people_save_them(folder, text):
    (folder / "Metadata.csv").write_bytes(text.encode())
    [source] = find_sources(folder, VIDEO_SUFFIXES)
    assert (source.caption, source.scene) == (CAPTION, "day/Shot.1")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (f"file_name,caption\nday/Shot.1.MP4,{CAPTION}".encode(), "line 2: more cells"),
        (b"file_name,caption\nday/Shot.1.MP4,one\n./day/shot.1.mp4,two", "line 3: .* has two"),
        (b'file_name,caption\na.mp4,"one\nb.mp4,two', "quote"),
        (b"a.mp4,one", "no header"),
        (f"file_name;caption\na.mp4;{CAPTION}".encode("cp1252"), "UTF-8"),
    ],
)
def test_ambiguous_tables_name_the_cause(folder, content, cause):
    (folder / "metadata.csv").write_bytes(content)
    with pytest.raises(UserError, match=cause):
        find_sources(folder, VIDEO_SUFFIXES)


def test_a_sidecar_gives_the_caption_and_a_column_the_scene(folder):
    (folder / "day/Shot.1.txt").write_text(f"{CAPTION}\n", encoding="utf-8")
    (folder / "metadata.csv").write_text("file_name,scene\nday/Shot.1.MP4,town")
    [source] = find_sources(folder, VIDEO_SUFFIXES)
    assert (source.caption, source.scene) == (CAPTION, "town")


@pytest.mark.parametrize("table", ["lists/prompts.CSV", "lists/prompts.JSONL"])
@pytest.mark.parametrize(
    "name",
    ["{root}/in/day/a  b.mp4", "in/day/a  b.MP4", "..\\in\\day\\a  b.mp4", "day/a  b", "{root}/link/day/a  b.mp4"],
)
def test_a_row_may_name_its_video_from_anywhere(tmp_path, monkeypatch, table, name):
    monkeypatch.chdir(tmp_path)
    video, rows = Path("in/day/a  b.mp4"), [(name.format(root=tmp_path), "A quay."), ("gone.mp4", "Lost.")]
    for path in (video, Path(table)):
        path.parent.mkdir(parents=True)
    video.touch()
    Path("link").symlink_to("in")
    lines = ["path,text", *map(",".join, rows)]
    if table.endswith("JSONL"):
        lines = ["", *(json.dumps({"video": file, "prompt": text, "fps": 25, "scene": None}) for file, text in rows)]
    Path(table).write_text("\n".join(lines))
    captions = Captions([video], Path("in"), Path(table))
    assert captions.text(video) == "A quay." and captions.unmatched == [f"{Path(table)}, line 3: gone.mp4"]


def test_a_subfolder_may_have_its_own_table(folder):
    (folder / "day/METADATA.jsonl").write_text('{"file_name": "Shot.1.MP4", "text": "A quay.", "scene": 7}')
    [source] = find_sources(folder, VIDEO_SUFFIXES)
    assert (source.caption, source.scene) == ("A quay.", "7")


@pytest.mark.parametrize(
    ("line", "cause"), [("[1]", "line 1 is not a JSON object"), ('{"file": "a", "text": ["x"]}', "`text` is not text")]
)
def test_json_lines_that_are_not_rows_are_named(folder, line, cause):
    (folder / "metadata.jsonl").write_text(line)
    with pytest.raises(UserError, match=cause):
        find_sources(folder, VIDEO_SUFFIXES)


def test_a_scene_typed_in_two_cases_is_one_scene(folder):
    (folder / "night.mp4").touch()
    (folder / "metadata.csv").write_text("file_name,scene\nday/Shot.1.MP4,Town\nnight.mp4,town")
    assert [source.scene for source in find_sources(folder, VIDEO_SUFFIXES)] == ["Town", "Town"]
