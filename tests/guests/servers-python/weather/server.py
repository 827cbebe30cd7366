# /// script
# dependencies = ["mcp==1.30.0", "httpx==0.29.0", "pydantic==2.14.4", "rpds-py==2026.9.1"]
# ///
"""A server on the first major version of the official SDK, which knows nothing of Toolcell."""

import asyncio
import os
import secrets
from typing import Any, Literal

import httpx
from mcp.server.fastmcp import Context, FastMCP, Image
from mcp.server.fastmcp.prompts import base
from mcp.types import Completion, ToolAnnotations
from pydantic import BaseModel, Field

API = os.environ["WEATHER_API"]
TOKEN = os.getenv("WEATHER_TOKEN", "")
RUN = secrets.token_hex(16)
CITIES = ["Köln", "Kyoto", "Lima"]
READS = ToolAnnotations(readOnlyHint=True)

mcp = FastMCP("weather", instructions="Tells the weather.")


class Place(BaseModel):
    city: str = Field(min_length=2)
    unit: Literal["C", "F"] = "C"


class Forecast(BaseModel):
    city: str
    degrees: float


async def look_up(client: httpx.AsyncClient, place: Place) -> Forecast:
    response = await client.get(f"{API}/weather", params={"city": place.city})
    if response.is_error:
        raise ValueError(f"no weather for {place.city}: {response.status_code}")
    found = Forecast.model_validate_json(response.content)
    return found if place.unit == "C" else Forecast(city=found.city, degrees=found.degrees * 1.8 + 32)


def connect() -> httpx.AsyncClient:
    return httpx.AsyncClient(headers={"Authorization": f"Bearer {TOKEN}"})


@mcp.tool(annotations=READS)
async def forecast(place: Place) -> Forecast:
    """The weather in one place."""
    async with connect() as client:
        return await look_up(client, place)


@mcp.tool(annotations=READS)
async def compare(cities: list[str], context: Context) -> list[Forecast]:
    """The weather in several cities."""
    async with connect() as client:
        found = await asyncio.gather(*(look_up(client, Place(city=city)) for city in cities))
    await context.report_progress(len(found), len(cities), "compared")
    return found


@mcp.tool(annotations=READS)
def icon() -> Image:
    """A picture."""
    return Image(data=bytes([0, 255, 128]), format="png")


@mcp.tool(annotations=READS)
def run_key() -> str:
    """The key that the server drew as it started."""
    return RUN


@mcp.resource("weather://cities", mime_type="application/json")
def cities() -> list[str]:
    """The cities that are known."""
    return CITIES


@mcp.resource("weather://city/{name}")
def city(name: str) -> str:
    """About a city."""
    return f"{name} has weather."


@mcp.prompt()
def pack(city: str, days: int = 2) -> list[base.Message]:
    """Asks what to pack."""
    return [base.UserMessage(f"{days + 1} nights in {city}"), base.AssistantMessage("Take a coat.")]


@mcp.completion()
async def complete(reference: Any, argument: Any, context: Any) -> Completion:
    return Completion(values=[each for each in CITIES if each.startswith(argument.value)])


if __name__ == "__main__":
    mcp.run()
