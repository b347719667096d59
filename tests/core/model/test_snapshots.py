from linucb.core.model.snapshots import Manifest, retention
from linucb.settings.rules import Snapshots

HOUR, DAY = 3600, 86_400


def manifest(version, seconds, kind="periodic", complete=True):
    return Manifest(f"{kind}-{version}", kind, version, seconds, 2, 100, 1, 0, complete)


def kept(manifests, now_seconds, replacements=(), **rules):
    spent, first_needed = retention(manifests, Snapshots(**rules), replacements, now_seconds)
    return [each.name for each in manifests if each not in spent], first_needed


def test_the_newest_and_the_first_of_each_hour_are_kept_however_old():
    every_20_minutes = [manifest(version, version * 1200) for version in range(12)]
    expected = ["periodic-6", "periodic-9", "periodic-10", "periodic-11"], 11
    assert kept(every_20_minutes, 4 * HOUR, keep=2, keep_hourly=2) == expected
    assert kept(every_20_minutes, 365 * DAY, keep=2, keep_hourly=2) == expected


def test_no_update_is_deleted_until_there_are_enough_whole_snapshots():
    assert kept([manifest(5, 0), manifest(9, 60, complete=False)], 120, keep=2) == (["periodic-5", "periodic-9"], 0)


def test_an_undo_lasts_a_week_and_an_import_as_long_as_an_update_names_it():
    manifests = [manifest(1, 0), manifest(2, 0, "undo"), manifest(2, 0, "import"), manifest(3, 0, "result")]
    replacements = [(3, "import-2")]
    assert kept(manifests, 8 * DAY, replacements, keep=1)[0] == ["periodic-1", "import-2"]
    later = [*manifests, manifest(4, DAY)]
    assert kept(later, 6 * DAY, replacements, keep=1, keep_hourly=0)[0] == ["undo-2", "result-3", "periodic-4"]
