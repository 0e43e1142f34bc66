"""A mix-in for a socketserver that serves from when it is made until its `with` block ends."""

import threading


class InBackground:
    def __init__(self, address, handler):
        super().__init__(address, handler)
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
