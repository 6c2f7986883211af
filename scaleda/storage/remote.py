"""What differs among the stores behind URIs: their schemes, their retries and their moves."""

import re
from functools import cache

import pyarrow as pa
from pyarrow import fs

from scaleda.limits import retries

S3_LARGEST_MOVE = 5 << 30  # a move is one request to copy, which S3 refuses above this size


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
    found, path = fs.FileSystem.from_uri(re.sub(r"^s3[an]:", "s3:", root))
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
