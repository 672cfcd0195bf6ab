"""The triples that an HTML page states in RDFa."""

from xml.dom import minidom

from agentbox.core.offload.cost import costly
from agentbox.errors import Invalid
from agentbox.pod import media


def as_n_triples(page: bytes, media_type: str, url: str) -> bytes:
    costly("html5lib", "rdflib", "pyRdfa")
    import html5lib
    import rdflib
    from pyRdfa import Options, pyRdfa

    rdflib.NORMALIZE_LITERALS = False
    # Scripts are left alone and vocabularies are not expanded, since either could fetch.
    options = Options(embedded_rdf=False, vocab_expansion=False, vocab_cache=False)
    try:
        if media_type == media.HTML:
            tree = html5lib.parse(page, "dom", likely_encoding="utf-8", useChardet=False)
        else:
            tree = minidom.parseString(page)
        graph = pyRdfa(options, base=url, media_type=media_type).graph_from_DOM(tree)
        return bytes(graph.serialize(format="nt", encoding="utf-8"))
    except Exception as error:  # pyRdfa and rdflib raise bare Exceptions.
        raise Invalid(f"The page's RDFa cannot be read: {error}. Correct its markup.") from None
