"""The shape of what gpuenv.stack() returns."""

from __future__ import annotations

from typing import TypedDict


class Component(TypedDict):
    """A locked library. One that is locked in two majors is there twice."""

    name: str
    version: str


class Framework(TypedDict):
    """A build that the stack was locked for."""

    name: str
    version: str
    variant: str


class GPU(TypedDict):
    name: str
    sm: str  # as "sm_80", or "" if unknown


class Library(TypedDict):
    """A GPU library, as the doctor found it."""

    soname: str
    version: str  # "" if its file does not say
    path: str
    rule: str  # why the loader took this file
    loaded: bool  # it is in the process, and is not a prediction


class Stack(TypedDict):
    project: str
    env: str
    platform: str
    lock_sha256: str
    active: bool  # the process runs on the stack that is locked now
    components: list[Component]
    frameworks: list[Framework]
    driver: str  # "" without one
    gpus: list[GPU]
    loaded: list[Library]
