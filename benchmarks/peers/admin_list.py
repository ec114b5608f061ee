"""django-celery-results' admin pages over a table of results."""

from django.contrib.auth.models import User
from django.core.management import call_command
from django.db import connection
from django.test import Client

from benchmarks.rig import order, seconds


def measure(count):
    """Seconds for the list, and for a search by ID."""
    call_command("migrate", verbosity=0)
    with connection.cursor() as cursor:
        cursor.execute(
            """INSERT INTO django_celery_results_taskresult (task_id, task_name, task_args, status, content_type,
                content_encoding, result, worker, date_created, date_done)
            SELECT md5(n::text), 'send_record', %s, CASE WHEN n %% 50 = 0 THEN 'FAILURE' ELSE 'SUCCESS' END,
                'application/json', 'utf-8', md5((-n)::text), 'worker', now() - n * interval '0.6 s',
                now() - n * interval '0.6 s'
            FROM generate_series(1, %s) AS n""",
            [order(0), count],
        )
        cursor.execute("VACUUM ANALYZE")
    client = Client(headers={"host": "localhost"})
    client.force_login(User.objects.create_superuser("admin"))

    def get(query):
        assert client.get(f"/admin/django_celery_results/taskresult/{query}").status_code == 200

    return seconds(lambda: get(""), 5), seconds(lambda: get("?q=c4ca4238a0b923820dcc509a6f75849b"))
