"""HTTP endpoints as systems."""

from cafe_adapters.adapters.http.endpoint import from_http
from cafe_adapters.adapters.http.openai import from_openai
from cafe_adapters.adapters.http.openapi import from_openapi

__all__ = ["from_http", "from_openai", "from_openapi"]
