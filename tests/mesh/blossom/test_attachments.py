"""Reading the files out of a message, and their encryption."""

import asyncio

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from hypothesis import given
from hypothesis import strategies as st

from agentbox.errors import Invalid
from agentbox.mesh.protocol import attachments
from agentbox.nostr.event import make_rumor
from agentbox.nostr.file_cipher import FileCipher

URL = f"https://cdn.example.org/{'ab' * 32}.jpg"


def through(transform, chunks):
    async def source():
        for chunk in chunks:
            yield chunk

    async def run():
        return b"".join([chunk async for chunk in transform(source())])

    return asyncio.run(run())


@given(st.lists(st.binary(max_size=40), max_size=5), st.sampled_from([12, 16]), st.integers(1, 40))
def test_the_cipher_agrees_with_whole_file_aes_gcm_however_the_bytes_are_cut(
    parts, nonce_size, step
):
    key, nonce = bytes(range(32)), bytes(range(nonce_size))
    cipher = FileCipher(key.hex(), nonce.hex().upper())
    whole = AESGCM(key).encrypt(nonce, b"".join(parts), None)
    assert through(cipher.encrypt, parts) == whole
    pieces = [whole[at : at + step] for at in range(0, len(whole), step)]
    assert through(cipher.decrypt, pieces) == b"".join(parts)
    with pytest.raises(Invalid, match="damaged"):
        through(cipher.decrypt, pieces[:-1])


@pytest.mark.parametrize(
    ("content", "fields", "text", "names"),
    [
        (f" {URL}\r\n", ["m image/jpeg", "alt What is it?"], "What is it?", ["file.jpg"]),
        (f"see {URL}", ["alt a cat"], f"see {URL}", ["file.jpg"]),
        ("no link here", [], "no link here", []),
        (URL, ["m text/html; charset=utf-8"], URL, []),
    ],
)
def test_an_imeta_tag_counts_for_a_file_whose_link_is_in_the_text(content, fields, text, names):
    said, files = attachments.of_message(
        make_rumor("", 14, content, [["imeta", f"url {URL}", *fields]] * 2)
    )
    assert (said, [file.name for file in files]) == (text, names)


_ANY = st.recursive(
    st.none() | st.integers() | st.text(max_size=9),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["url", "mime", "alt"]), inner)
    ),
    max_leaves=6,
)


@given(_ANY)
def test_any_list_of_attachments_gives_files_with_a_url_that_is_text(listed):
    files = attachments.of_envelope({"text": "", "attachments": listed})
    assert bool(files) == bool(listed)
    assert all(isinstance(file.source["url"], str) for file in files)
