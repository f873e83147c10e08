"""boto3's errors as Lakana's. Their own text may quote a signed header, so it is never copied."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from botocore import exceptions as boto
from botocore.parsers import ResponseParserError
from urllib3.exceptions import HTTPError

from lakana.errors import (
    AuthenticationError,
    LakanaError,
    NotFound,
    Unavailable,
    ValidationError,
)
from lakana.storage.patience import Passing
from lakana.storage.store import Missing, Refused

_WHERE = "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE."
_EXPIRED = {"ExpiredToken", "ExpiredTokenException", "TokenRefreshRequired", "RequestExpired"}
_WRONG = {"InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken", "InvalidClientTokenId"}
_ELSEWHERE = {"PermanentRedirect", "AuthorizationHeaderMalformed", "InvalidRegion"}
_PASSING = {"SlowDown", "RequestTimeout", "InternalError", "BadDigest", "IncompleteBody"}
_NO_CREDENTIALS = (boto.NoCredentialsError, boto.PartialCredentialsError)
_NO_RENEWAL = (boto.CredentialRetrievalError, boto.SSOError, boto.TokenRetrievalError)
_NETWORK = (
    boto.ConnectionError,
    boto.HTTPClientError,
    boto.IncompleteReadError,
    boto.FlexibleChecksumError,
    HTTPError,  # boto3 lets it through from the body of a GET that failed
    ResponseParserError,
)
_ALWAYS_ANSWERED = {
    "GetObject": "ETag",
    "HeadObject": "ETag",
    "PutObject": "ETag",
    "ListObjectsV2": "IsTruncated",
}


class _NotFromS3(Exception):
    """A success that something on the way made up, such as a proxy's page to sign in."""


def require_own_answer(http_response: Any, parsed: Any, model: Any, **_: object) -> None:
    """Or a page would pass for a file's content, an empty listing, or a write that landed."""
    headers = {name.lower(): value for name, value in http_response.headers.items()}
    is_page = "html" in headers.get("content-type", "") and not any(
        name.startswith("x-amz") for name in headers
    )
    field = _ALWAYS_ANSWERED.get(model.name)
    if http_response.status_code < 300 and (is_page or (field and field not in parsed)):
        if body := parsed.get("Body"):
            body.close()
        raise _NotFromS3


def code_of(error: boto.ClientError) -> str:
    return str(error.response.get("Error", {}).get("Code", ""))


def status_of(error: boto.ClientError) -> int:
    return int(error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0))


def is_foreign(error: boto.ClientError) -> bool:
    """Whether the answer lacks S3's code, and is not that of a gateway whose store is down."""
    return not code_of(error).strip("0123456789") and status_of(error) < 500


def is_refusal(error: boto.ClientError) -> bool:
    """Whether S3 itself said that it did nothing."""
    return not is_foreign(error) and (status_of(error) < 500 or status_of(error) == 501)


@contextmanager
def explained(action: str, location: str, endpoint: str = "") -> Iterator[None]:
    try:
        yield
    except boto.ClientError as error:
        raise answer(action, location, code_of(error), status_of(error)) from None
    except _NotFromS3:
        raise answer(action, location, "", 200) from None
    except (boto.BotoCoreError, HTTPError, ResponseParserError) as error:
        raise _failure(f"Cannot {action} {location}:", endpoint, error) from None
    except RuntimeError as error:
        # boto3 has no class for credentials that are past their end even when fetched anew.
        if "still expired" not in str(error):
            raise
        raise answer(action, location, "ExpiredToken") from None


def answer(action: str, location: str, code: str, status: int = 0) -> LakanaError:
    """The error for a request that the storage turned down."""
    cannot = f"Cannot {action} {location}:"
    if code == "NoSuchKey":
        return Missing(location)
    if code == "NoSuchBucket":
        return NotFound(f"{cannot} there is no such bucket. Check its name, or create it.")
    if code in _EXPIRED:
        return AuthenticationError(f"{cannot} the AWS credentials have expired. Renew them.")
    if code in _WRONG:
        return AuthenticationError(f"{cannot} the AWS credentials are wrong ({code}). {_WHERE}")
    if code == "RequestTimeTooSkewed":
        return AuthenticationError(f"{cannot} this machine's clock is too far off. Correct it.")
    if code in _ELSEWHERE:
        return ValidationError(f"{cannot} the bucket is in another region. Set AWS_DEFAULT_REGION.")
    if code.startswith("KMS.") and "Throttl" not in code:
        return Refused(f"{cannot} the bucket's KMS key cannot be used ({code}). Check the key.")
    if code == "AccessDenied" or status in (401, 403):
        listing = " Without s3:ListBucket, a file that does not exist is denied too."
        return Refused(
            f"{cannot} access is denied. Check the credentials and the bucket's policy."
            + (listing if action == "read" else "")
        )
    if code == "NotImplemented" or status == 501:
        return ValidationError(
            f"{cannot} the storage lacks a feature of S3. Use one with conditional writes."
        )
    if status == 412:
        return Unavailable(f"{cannot} it changed while it was being read. Try again.")
    if code in _PASSING or "Throttl" in code or status in (408, 409, 429) or status >= 500:
        return Passing(f"{cannot} the storage is busy or failing ({code or status}). Try again.")
    if not code.strip("0123456789"):
        return Passing(
            f"{cannot} an answer came ({status}) that is not S3's. "
            "Check AWS_ENDPOINT_URL and any proxy on the way, then try again."
        )
    return ValidationError(
        f"{cannot} the storage answered {code or status}. Check the address and AWS_ENDPOINT_URL."
    )


def _failure(cannot: str, endpoint: str, error: Exception) -> LakanaError:
    kind = type(error).__name__
    if isinstance(error, _NO_CREDENTIALS):
        return AuthenticationError(f"{cannot} no AWS credentials were found. {_WHERE}")
    if isinstance(error, _NO_RENEWAL):
        return AuthenticationError(
            f"{cannot} the AWS credentials could not be renewed ({kind}). Sign in to AWS again."
        )
    if isinstance(error, boto.ProfileNotFound):
        return AuthenticationError(f"{cannot} the AWS profile does not exist. Check AWS_PROFILE.")
    if isinstance(error, _NETWORK):
        return Passing(
            f"{cannot} no whole answer came from {endpoint} ({kind}). "
            "Check the network and AWS_ENDPOINT_URL, then try again."
        )
    return ValidationError(
        f"{cannot} the address or the AWS settings are not valid ({kind}). "
        "Check the bucket's name, the AWS_* variables and ~/.aws/config."
    )
