"""What the address of a queue, or an ARN, says about where its calls go."""

import re
from urllib.parse import urlsplit

from ledger.providers.base import Result, TargetError, Verdict

REGION = r"[a-z]{2,4}(?:-[a-z]+)+-\d+"
AWS_DOMAINS = (".amazonaws.com", ".amazonaws.com.cn", ".amazonaws.eu", ".api.aws", ".api.amazonwebservices.com.cn")
_DOMAIN = r"amazonaws\.(?:com|com\.cn|eu)"
_REGION_IN_TARGET = re.compile(rf"arn:[\w-]+:\w+:({REGION}):|https?://(?:[\w-]+\.)*?({REGION})\.[\w.]*(?:amazon|aws)")
_ORDINARY = re.compile(rf"sqs\.({REGION})\.{_DOMAIN}")
_PUBLIC = re.compile(rf"sqs(?:-fips)?\.({REGION})\.(?:{_DOMAIN}|api\.aws|api\.amazonwebservices\.com\.cn)")
_LEGACY = re.compile(rf"(?:({REGION})\.)?queue\.{_DOMAIN}")
_PRIVATE = re.compile(rf"vpce-[a-z0-9-]+\.sqs(?:-fips)?\.({REGION})\.vpce\.{_DOMAIN}")


def region_in(target: str) -> str:
    """The region that a queue URL or an ARN spells out, if any."""
    found = _REGION_IN_TARGET.match(target)
    return found[1] or found[2] if found else ""


def on_aws(url: str) -> bool:
    return _host(url).endswith(AWS_DOMAINS)


def queue_region(url: str) -> str:
    """The region that a host of SQS's serves, or "" for any other: AWS's domains also hold its customers' servers."""
    host = _host(url)
    found = _PUBLIC.fullmatch(host) or _LEGACY.fullmatch(host) or _PRIVATE.fullmatch(host)
    return found[1] or "us-east-1" if found else ""


def wrong_region(url: str, region: str) -> str:
    """Why the queue cannot be called in that region, if it cannot."""
    own = queue_region(url)
    return f"The queue's URL is in {own}, not {region}. Correct one of them." if own and own != region else ""


def queue_endpoint(queue_url: str, chosen: str, region: str) -> str:
    """Where to call a queue. boto3, which ignores the queue's host, has `chosen` a URL. Raises TargetError."""
    if not queue_region(queue_url) or not _PUBLIC.fullmatch(_host(chosen)):  # The AWS configuration names a server.
        return chosen
    if problem := wrong_region(queue_url, region):
        raise TargetError(Result(Verdict.FAULT, "WrongRegion", problem))
    host = _host(queue_url)
    if (_ORDINARY.fullmatch(host) or _LEGACY.fullmatch(host)) and not _ORDINARY.fullmatch(_host(chosen)):
        return chosen  # The configuration asks for FIPS or dual-stack, and the URL for nothing.
    return f"https://{host}/"


def _host(url: str) -> str:
    return urlsplit(url).hostname or ""
