"""gunicorn's settings: `gunicorn --config python:batchops.gunicorn --bind HOST:PORT`."""

wsgi_app = "batchops.wsgi"
preload_app = True
worker_class = "gthread"
workers = 2
threads = 8
control_socket_disable = True
loglevel = "warning"
