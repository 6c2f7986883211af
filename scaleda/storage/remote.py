"""What differs among the stores behind URIs: their schemes, their retries and their moves."""

import re
from functools import cache

import pyarrow as pa
from pyarrow import fs

from scaleda.limits import retries, wait_seconds

S3_LARGEST_MOVE = 5 << 30  # a move is one request to copy, which S3 refuses above this size


def with_plain_scheme(uri: str) -> str:
    """The URI with `s3:` for Hadoop's `s3a:` and `s3n:`, which Arrow, Ray and MLflow refuse."""
    return re.sub(r"(?i)^s3[an]:", "s3:", uri)


@cache
def filesystem(root: str) -> tuple[fs.FileSystem, str]:
    """The file system of `scheme://bucket`, and the bucket's path in it."""
    scheme, _, bucket = root.partition("://")
    if scheme == "dbfs":
        raise OSError("on Databricks, write it as the path /dbfs/... or /Volumes/...")
    if root == "hdfs://":
        return fs.HadoopFileSystem("default"), ""
    if not bucket:
        raise OSError(f"it names no bucket or host, as {scheme}://NAME/... would.")
    if scheme in ("gs", "gcs") and "retry_limit_seconds" not in root:  # or it tries for 15 minutes
        root += f"{'&' if '?' in root else '?'}retry_limit_seconds={wait_seconds()}"
    found, path = fs.FileSystem.from_uri(with_plain_scheme(root))
    if found.type_name == "s3":  # only the constructor takes a strategy, and only pickles tell
        (options,) = found.__reduce__()[1]  # what the URI and the environment chose
        strategy = fs.AwsStandardS3RetryStrategy(max_attempts=retries() + 2)
        found = fs.S3FileSystem(**options, retry_strategy=strategy)
    return found, path


def try_move(filesystem: fs.FileSystem, path: str, target: str) -> bool:
    """Move a file if the store can. Azure's blob storage never can."""
    if (
        filesystem.type_name == "s3"
        and (filesystem.get_file_info(path).size or 0) > S3_LARGEST_MOVE
    ):
        return False
    try:
        filesystem.move(path, target)
    except pa.ArrowNotImplementedError:
        return False
    return True


def delete_folder(filesystem: fs.FileSystem, path: str) -> None:
    """Remove a folder. On GCS, Arrow ends by deleting a marker object, and fails without one."""
    try:
        filesystem.delete_dir(path)
    except OSError:
        if filesystem.get_file_info(path).type != fs.FileType.NotFound:
            raise


def listing(filesystem: fs.FileSystem, path: str, recursive: bool) -> list[fs.FileInfo]:
    """What lies in a folder. On GCS, Arrow lists only the folders that have a marker object."""
    if recursive or filesystem.type_name != "gcs":
        return list(filesystem.get_file_info(fs.FileSelector(path, recursive=recursive)))
    found = {}
    for info in listing(filesystem, path, recursive=True):
        name, _, below = info.path[len(path) :].strip("/").partition("/")
        found[name] = fs.FileInfo(f"{path}/{name}", fs.FileType.Directory) if below else info
    return list(found.values())
