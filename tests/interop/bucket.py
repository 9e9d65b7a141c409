"""The real S3 server of `tests/servers`, through AWS's own client."""

from typing import Any

import boto3
from servers import PASSWORD, unique

S3_PORT = 18333
BUCKET = "flow"
VARIABLES = {
    "AWS_ENDPOINT_URL": f"http://127.0.0.1:{S3_PORT}",
    "AWS_ACCESS_KEY_ID": "flow",
    "AWS_SECRET_ACCESS_KEY": PASSWORD,
    "AWS_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}


class Prefix:
    """A new folder in the bucket."""

    def __init__(self) -> None:
        self.name = unique("test")
        self.url = f"s3://{BUCKET}/{self.name}"
        self.client: Any = boto3.Session("flow", PASSWORD, region_name="us-east-1").client(
            "s3", endpoint_url=VARIABLES["AWS_ENDPOINT_URL"]
        )

    def put(self, key: str, content: bytes) -> None:
        self.client.put_object(Bucket=BUCKET, Key=f"{self.name}/{key}", Body=content)

    def get(self, key: str) -> bytes:
        return bytes(self.client.get_object(Bucket=BUCKET, Key=f"{self.name}/{key}")["Body"].read())

    def delete(self, key: str) -> None:
        self.client.delete_object(Bucket=BUCKET, Key=f"{self.name}/{key}")

    def keys(self, start: str = "") -> list[str]:
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix=f"{self.name}/{start}")
        return sorted(own["Key"].removeprefix(f"{self.name}/") for page in pages for own in page.get("Contents", []))
