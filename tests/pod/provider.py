"""A Solid-OIDC provider on loopback, with its users' profiles. It signs with PyJWT."""

import base64
import json
import secrets
import threading
import time
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jwt
from cryptography.hazmat.primitives.asymmetric import ec


def new_key():
    return ec.generate_private_key(ec.SECP256R1())


def public_jwk(key):
    return jwt.algorithms.ECAlgorithm.to_jwk(key.public_key(), as_dict=True)


def digest(text):
    return base64.urlsafe_b64encode(sha256(text.encode()).digest()).decode().rstrip("=")


def thumbprint(jwk):
    members = {name: jwk[name] for name in ("crv", "e", "kty", "n", "x", "y") if name in jwk}
    return digest(json.dumps(members, separators=(",", ":")))


class Provider(ThreadingHTTPServer):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.asked.append(self.path)
            path = self.path.partition("?")[0]
            media_type, body = self.server.documents.get(path, (None, ""))
            self.send_response(200 if media_type else 404)
            self.send_header("Content-Type", media_type or "text/plain")
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.url, self.asked = f"http://127.0.0.1:{self.server_port}", []
        described = json.dumps({"issuer": self.url, "jwks_uri": f"{self.url}/keys"})
        self.documents = {"/.well-known/openid-configuration": ("application/json", described)}
        self.rotate()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def rotate(self):
        self.key, self.key_id = new_key(), secrets.token_hex(4)
        keys = {"keys": [public_jwk(self.key) | {"kid": self.key_id}]}
        self.documents["/keys"] = ("application/json", json.dumps(keys))

    def webid(self, name, issuer=None):
        names = f"<#me> <http://www.w3.org/ns/solid/terms#oidcIssuer> <{issuer or self.url}/> ."
        self.documents[f"/{name}"] = ("text/turtle", names)
        return f"{self.url}/{name}#me"

    def token(self, webid, jwk, key=None, **claims):
        usual = {"iss": self.url, "aud": ["solid"], "webid": webid, "sub": webid}
        usual |= {"exp": int(time.time()) + 3600, "cnf": {"jkt": thumbprint(jwk)}}
        return jwt.encode(usual | claims, key or self.key, "ES256", {"kid": self.key_id})

    def headers(self, webid, method, url, *, token=None, proof=None, header=None, signer=None):
        """A request's credentials. The options replace parts of them."""
        jwk = public_jwk(key := new_key())
        access = self.token(webid, jwk, **(token or {}))
        claims = {"htm": method, "htu": url, "iat": int(time.time()), "ath": digest(access)}
        claims |= {"jti": secrets.token_hex(8), **(proof or {})}
        protected = {"typ": "dpop+jwt", "jwk": jwk, **(header or {})}
        signed = jwt.encode(claims, signer or key, "ES256", protected)
        return {"Authorization": f"DPoP {access}", "DPoP": signed}

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
