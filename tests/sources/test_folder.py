import os

import pytest

from fibbench import InputError
from fibbench.sources import index_folder
from support import layouts
from support.layouts import write


def test_a_video_is_found_by_its_stem_and_clutter_is_not(tmp_path):
    names = ["a/b/x.1.MP4", "x.2.txt", "._x.3.mp4", ".trash/x.4.mp4", "x.5.mp4/y", "cafe\u0301.mov"]
    folder = index_folder(write(tmp_path, dict.fromkeys(names, "v")))
    assert folder.find_video("x.1") == folder.find_video("none", "x.1.avi") == tmp_path / names[0]
    assert folder.find_video("caf\u00e9") == tmp_path / names[-1]
    assert [folder.find_video(name) for name in ("x", "x.2", "x.3", "x.4", "x.5")] == [None] * 5


def test_links_are_followed_without_looping_or_climbing(tmp_path):
    write(tmp_path, {"disk/a.mp4": "a", "neighbour/b.mp4": "b", "data/sub/c.mp4": "c"})
    links = {"videos": "../disk", "sub/loop": ".", "up": "..", "gone.mp4": "nowhere", "self.mp4": "self.mp4"}
    for name, target in links.items():
        (tmp_path / "data" / name).symlink_to(target)
    assert index_folder(tmp_path / "data").videos() == [
        tmp_path / "data/sub/c.mp4",
        tmp_path / "data/videos/a.mp4",
    ]


def test_a_pipe_or_an_empty_file_is_present_but_no_rival(tmp_path):
    write(tmp_path, {"real/a.mp4": "video", "a.avi": "", "b.avi": ""})
    for name in ("a.mp4", "b.mp4", "c.mp4"):
        os.mkfifo(tmp_path / name)
    folder = index_folder(tmp_path)
    assert [folder.find_video(name) for name in "abc"] == [
        tmp_path / n for n in ("real/a.mp4", "b.avi", "c.mp4")
    ]


def test_the_advice_for_rivals_works(tmp_path):
    folder = index_folder(write(tmp_path, {"a.avi": "old", "a.mp4": "new"}))
    with pytest.raises(InputError, match=r"-T prefer=\.avi"):
        folder.find_video("a")
    assert folder.find_video("a", prefer=".mp4") == tmp_path / "a.mp4"


def test_train_and_test_share_one_walk_until_the_folder_changes(tmp_path, monkeypatch):
    layouts.ucf101(tmp_path)
    folders = [tmp_path, *(path for path in tmp_path.rglob("*") if path.is_dir())]
    for folder in folders:
        os.utime(folder, (0, 0))
    scanned, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: scanned.append(path) or scandir(path))
    for part in ("test", "train"):
        assert all(sample.clip for sample in layouts.load("ucf101", tmp_path, part).samples)
    assert sorted(scanned) == sorted(map(str, folders))
    (tmp_path / "UCF-101/Red/v_Red_g00_c01.avi").unlink()
    assert layouts.load("ucf101", tmp_path).samples[0].clip is None


@pytest.mark.parametrize(("outer", "prefer"), [("videos/cat", "/videos/"), (".", "/")])
def test_a_copy_can_be_chosen_over_one_in_its_own_subfolder(tmp_path, outer, prefer):
    folder = index_folder(write(tmp_path, {f"{outer}/a.mp4": "large", "videos/x256/cat/a.mp4": "small"}))
    with pytest.raises(InputError, match=r"-T prefer=/videos/$"):
        folder.find_video("a")
    assert folder.find_video("a", prefer=prefer).read_text() == "large"
    assert folder.find_video("a", prefer="/x256/").read_text() == "small"
