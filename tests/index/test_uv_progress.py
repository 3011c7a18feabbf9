from pinsmith.base.progress import current_stage, stage
from pinsmith.index.uv import UvProgress


def test_downloads_are_counted_and_only_a_large_one_gets_a_line():
    told, details = [], []
    progress = UvProgress(told.append)
    lines = [
        "Downloading torch (873.2MiB)",
        "Downloading numpy (16.1MiB)",
        " Downloaded numpy",
        " Downloading torch",
        "Prepared 3 packages in 857ms",
    ]
    with stage("Fetching"):
        for line in lines:
            progress.read(line + "\n")
            details.append(current_stage().detail)
    assert told == ["Downloading torch (915.6 MB)"]
    assert details[2:] == [
        "1 of 2 downloads, 16.9 MB of 932.5 MB",
        "2 of 2 downloads, 932.5 MB of 932.5 MB",
        "3 packages downloaded",
    ]
