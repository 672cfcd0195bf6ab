"""What the pod's tests share. rdflib judges the RDF, since the box does not use it."""

from urllib.parse import urljoin

import rdflib

from agentbox.identity.did import did

TURTLE, JSON_LD, N_TRIPLES = "text/turtle", "application/ld+json", "application/n-triples"
N3, SPARQL = "text/n3", "application/sparql-update"
LDP = rdflib.Namespace("http://www.w3.org/ns/ldp#")
OWNER = object()

_MODES = {"R": "acl:Read", "W": "acl:Write", "A": "acl:Append", "C": "acl:Control"}


class Pod:
    """The operator's pod over HTTP. `by` is the key that signs, or None for the public."""

    def __init__(self, box):
        self.box = box

    def url(self, path):
        return self.box.pod + path.removeprefix("/")

    def send(self, method, path, body=b"", media_type=None, by=OWNER, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        if media_type:
            headers["Content-Type"] = media_type
        key = self.box.operator if by is OWNER else by
        url = path if path.startswith("http") else self.url(path)
        return self.box.http(method, url, key, body, headers)

    def get(self, path, **options):
        return self.send("GET", path, **options)

    def put(self, path, body="", media_type=TURTLE, **options):
        return self.send("PUT", path, body, media_type, **options)

    def post(self, path, body="", media_type=TURTLE, **options):
        return self.send("POST", path, body, media_type, **options)

    def patch(self, path, body, media_type=N3, **options):
        return self.send("PATCH", path, body, media_type, **options)

    def delete(self, path, **options):
        return self.send("DELETE", path, **options)

    def store(self, path, body="", media_type=TURTLE):
        response = self.put(path, body, media_type)
        assert response.is_success, response.text
        return response

    def share(self, path, *rules):
        """Give a resource an ACL of these rules and the owner's."""
        target = f"<./{path.rpartition('/')[2]}>"
        owner = rule(agent(self.box.operator), "RWC", "accessTo default")
        self.store(f"{path}.acl", acl(target, owner, *rules))

    def graph(self, path, accept=TURTLE, **options):
        response = self.get(path, Accept=accept, **options)
        assert response.status_code == 200, response.text
        assert response.headers["Content-Type"].startswith(accept)
        return graph(response.content, str(response.url), accept)

    def members(self, path):
        found = self.graph(path).objects(rdflib.URIRef(self.url(path)), LDP.contains)
        return {str(member).removeprefix(self.box.pod[:-1]) for member in found}


def graph(text, base, media_type=TURTLE):
    return rdflib.Graph().parse(data=text, format=media_type, publicID=base)


def agent(key):
    return f"acl:agent <{did(key.pubkey)}>"


def rule(who, modes, reach="accessTo"):
    """`modes` are initials, and `reach` is accessTo, default or both."""
    objects = "".join(f"acl:{kind} TARGET; " for kind in reach.split())
    return f"{who}; {objects}acl:mode {', '.join(map(_MODES.get, modes))}" if modes else ""


def acl(target, *rules):
    lines = (f"<#r{n}> a acl:Authorization; {r} ." for n, r in enumerate(rules) if r)
    return (
        "@prefix acl: <http://www.w3.org/ns/auth/acl#> .\n"
        "@prefix foaf: <http://xmlns.com/foaf/0.1/> .\n"
    ) + "\n".join(lines).replace("TARGET", target)


def n3(**parts):
    clauses = "".join(f"; solid:{name} {{ {triples} }}" for name, triples in parts.items())
    return f"@prefix solid: <http://www.w3.org/ns/solid/terms#> . _:p a solid:InsertDeletePatch {clauses} ."  # noqa: E501


def links(response, relation):
    found = (part.strip() for part in response.headers["Link"].split(", "))
    targets = (part[1 : part.index(">")] for part in found if f'rel="{relation}"' in part)
    return [urljoin(str(response.url), target) for target in targets]
