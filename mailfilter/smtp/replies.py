"""The replies that we give ourselves. The client gets no internals."""

from mailfilter.upstream.reply import Reply

BYE = Reply(b"221 2.0.0 Bye")
OK = Reply(b"250 2.0.0 Ok")
CANNOT_VERIFY = Reply(b"252 2.0.0 Cannot verify; send some mail")
START_TLS = Reply(b"220 2.0.0 Ready to start TLS")
SEND_DATA = Reply(b"354 End data with <CR><LF>.<CR><LF>")

FAULT = Reply(b"421 4.3.0 Temporary local problem, try again later")
BUSY = Reply(b"421 4.7.0 Too many connections, try again later")
IDLE = Reply(b"421 4.4.2 Idle for too long")
STOPPING = Reply(b"421 4.3.2 Shutting down, try again later")
TOO_MANY_ERRORS = Reply(b"421 4.7.0 Too many errors or useless commands")
NOT_A_BALANCER = Reply(b"421 4.7.0 A PROXY header is not expected from you")
TRY_LATER = Reply(b"451 4.3.0 Temporary local problem, try again later")
LOOP = Reply(b"451 4.4.6 Routing loop detected, try again later")
TOO_MANY_RECIPIENTS = Reply(b"452 4.5.3 Too many recipients")
NO_TLS = Reply(b"454 4.7.0 TLS is not available")

BAD_SYNTAX = Reply(b"501 5.5.4 Syntax error in arguments")
NEED_MAIL = Reply(b"503 5.5.1 Send MAIL first")
NEED_RCPT = Reply(b"503 5.5.1 No valid recipients")
IN_TRANSACTION = Reply(b"503 5.5.1 A mail transaction is in progress")
NOT_AUTHORIZED = Reply(b"550 5.7.0 Insufficient authorization")
TOO_BIG = Reply(b"552 5.3.4 Message is too big")


def rejection(message_id: str) -> Reply:
    return Reply(
        f"550 5.7.1 Message rejected as spam; if it is not, write to postmaster "
        f"and quote {message_id}".encode()
    )
