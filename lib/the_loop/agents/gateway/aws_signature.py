"""AWS signs each request anew, so a sample's headers cannot be used again."""

from the_loop.agents.protocol import AwsLogin
from the_loop.base.errors import LoopError

try:
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials
    from botocore.exceptions import BotoCoreError, ClientError
    from botocore.session import Session
except ImportError:
    raise LoopError(
        "AWS credentials need the package botocore: install the-loop with its extra `aws`"
    ) from None


class AwsSigner:
    def __init__(self, login: AwsLogin, region: str, service: str) -> None:
        self._scope = service, region
        try:
            self._credentials = (
                Credentials(*login.keys) if login.keys else Session(profile=login.profile).get_credentials()
            )
        except BotoCoreError as error:
            raise LoopError(f"cloud_credential_error: {error}") from None

    def headers(self, url: str, body: bytes) -> dict[str, str]:
        request = AWSRequest("POST", url, data=body)
        try:
            frozen = self._credentials and self._credentials.get_frozen_credentials()
            SigV4Auth(frozen, *self._scope).add_auth(request)
        except (BotoCoreError, ClientError) as error:
            raise LoopError(f"cloud_credential_error: {error}") from None
        return {name.lower(): value for name, value in request.headers.items()}
