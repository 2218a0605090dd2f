"""Tags, which a node has and a task needs."""

import re

from lanes.model import limits


def tag_set(value: object) -> frozenset[str]:
    tags = [value] if isinstance(value, str) else value
    if not isinstance(tags, list | tuple | set | frozenset):
        raise ValueError(f'must be a list of names, such as ["gpu"], not {value!r:.60}.')
    for tag in tags:
        if not isinstance(tag, str) or not re.fullmatch(rf"[\w.:/=-]{{1,{limits.NAME_CHARACTERS}}}", tag):
            raise ValueError(
                f"{tag!r:.60} is not a tag. Use up to {limits.NAME_CHARACTERS} letters, digits and _ . : / = -."
            )
    return frozenset(tags)
