"""moto's S3 server and Microsoft's Azurite on 127.0.0.1, each read by a client that is not Bombyx's."""

import base64
import hmac
import sys
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import quote, urlencode
from urllib.request import Request, urlopen
from xml.etree import ElementTree

from helpers import program, running
from server import free_port

SECRET = base64.b64encode(b"a key that no log may show").decode()
TOKEN = "a-session-token-that-no-log-may-show"


class S3:
    scheme = "s3"

    def __init__(self, port, client):
        self.port, self._client = port, client

    @classmethod
    @contextmanager
    def started(cls, folder):
        import boto3

        port = free_port()
        keys = {"aws_access_key_id": "tester", "aws_secret_access_key": SECRET, "region_name": "us-east-1"}
        with (
            running(sys.executable, "-m", "moto.server", "-H127.0.0.1", f"-p{port}", port=port),
            closing(boto3.client("s3", endpoint_url=f"http://127.0.0.1:{port}", **keys)) as client,
        ):
            yield cls(port, client)

    def environment(self, port):
        return {
            "AWS_ACCESS_KEY_ID": "tester",
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_SESSION_TOKEN": TOKEN,
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        }

    def create(self, bucket):
        self._client.create_bucket(Bucket=bucket)

    def put(self, bucket, key, data):
        self._client.put_object(Bucket=bucket, Key=key, Body=data)

    def objects(self, bucket):
        listed = self._client.list_objects_v2(Bucket=bucket).get("Contents", [])
        return {
            each["Key"]: self._client.get_object(Bucket=bucket, Key=each["Key"])["Body"].read()
            for each in listed
        }


class Azure:
    scheme = "az"

    def __init__(self, port):
        self.port = port
        signed = {"sp": "rwdlac", "ss": "b", "srt": "sco", "se": "2100-01-01T00:00:00Z", "sv": "2019-12-12"}
        text = "tester\n{sp}\n{ss}\n{srt}\n\n{se}\n\n\n{sv}\n".format(**signed)
        self.signature = base64.b64encode(hmac.digest(base64.b64decode(SECRET), text.encode(), "sha256"))
        self.sas = urlencode({**signed, "sig": self.signature})

    @classmethod
    @contextmanager
    def started(cls, folder):
        main, port = Path(__file__).with_name("node_modules") / "azurite/dist/src/blob/main.js", free_port()
        flags = ["--disableTelemetry", "--silent", "--skipApiVersionCheck", "--blobHost", "127.0.0.1"]
        env = {"AZURITE_ACCOUNTS": f"tester:{SECRET}"}
        with running(program("node"), main, *flags, "--blobPort", port, port=port, env=env, cwd=folder):
            yield cls(port)

    def environment(self, port):
        parts = f"AccountName=tester;AccountKey={SECRET};BlobEndpoint=http://127.0.0.1:{port}/tester;"
        return {"AZURE_STORAGE_CONNECTION_STRING": f"DefaultEndpointsProtocol=http;{parts}"}

    def _ask(self, method, path, query="", data=None):
        url = f"http://127.0.0.1:{self.port}/tester/{quote(path)}?{query}{self.sas}"
        headers = {"x-ms-blob-type": "BlockBlob", "content-type": "text/plain"} if data is not None else {}
        with urlopen(Request(url, data, headers, method=method)) as answer:
            return answer.read()

    def create(self, bucket):
        self._ask("PUT", bucket, "restype=container&")

    def put(self, bucket, key, data):
        self._ask("PUT", f"{bucket}/{key}", data=data)

    def objects(self, bucket):
        listed = ElementTree.fromstring(self._ask("GET", bucket, "restype=container&comp=list&"))
        return {name.text: self._ask("GET", f"{bucket}/{name.text}") for name in listed.iter("Name")}
