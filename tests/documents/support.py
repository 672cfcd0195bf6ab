import io


def pdf(*pages):
    """As matplotlib writes it, with a line of text on each page."""
    from matplotlib.backends.backend_pdf import PdfPages
    from matplotlib.figure import Figure

    with PdfPages(file := io.BytesIO(), metadata={"Title": "Report"}) as document:
        for text in pages:
            (figure := Figure()).text(0.1, 0.5, text)
            document.savefig(figure)
    return file.getvalue()
