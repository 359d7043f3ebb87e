"""What a compiled AppArmor profile allows, read from `apparmor_parser -D dfa-states`.

That needs no kernel with AppArmor, and shows how denials and priorities came out.
"""

import re

_BITS = {"x": 0x1, "w": 0x2, "r": 0x4, "m": 0x40}
_OTHERS_SHIFT = 14


class FileRules:
    def __init__(self, dump):
        # Smaller automatons match the program's name, and rules of other kinds.
        text = max(dump.split("<==")[1:], key=len)
        self._allowed = {
            state: int(bits, 16) >> _OTHERS_SHIFT
            for state, bits in re.findall(r"^\{(\d+)\}\(0x (\w+)/", text, re.MULTILINE)
        }
        self._states = dict(re.findall(r"^\{(\d+)\} perms.*\n((?: .*\n)*)", text, re.MULTILINE))

    def _step(self, state, character):
        ways = self._states.get(state, "")
        if exact := re.search(rf" 0x{ord(character):x} -> \{{(\d+)", ways):
            return exact[1]
        rest = re.search(r"\[(?:\^(.*))?\] -> \{(\d+)", ways)
        excepted = re.sub(r"\\x[0-9a-f]{1,2}", "", rest[1] or "") if rest else character
        return None if character in excepted else rest[2]

    def access(self, path):
        """The letters of `rwmx` that apply to a file of another user."""
        state = "1"
        for character in path:
            state = self._step(state, character)
        return {letter for letter, bit in _BITS.items() if self._allowed.get(state, 0) & bit}
