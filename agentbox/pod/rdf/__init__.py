"""RDF as pure functions of bytes. Nothing here fetches, and nothing here touches the database.

Import these modules at first use, since they load the parser, and run them through `Offload`.
"""
