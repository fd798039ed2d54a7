"""Django's admin with 300 users, served on loopback: `python django_admin.py PORT`.

It deletes every session once it has shown as many users as the file `lapse-after` says, and logs each
login to the file `logins`.
"""

import sys
import threading
from pathlib import Path

import django
from django.conf import settings

USERS = 300
APPS = ("admin", "auth", "contenttypes", "sessions", "messages")
MIDDLEWARE = [
    "__main__.lapsing",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
]
PROCESSORS = [
    "django.template.context_processors.request",
    "django.contrib.auth.context_processors.auth",
    "django.contrib.messages.context_processors.messages",
]
urlpatterns = []


def lapsing(get_response):
    from django.contrib.sessions.models import Session

    lock, counter = threading.Lock(), Path("lapse-after")

    def middleware(request):
        response = get_response(request)
        with lock:
            if response.status_code == 200 and "/history/" in request.path and counter.exists():
                first, *later = map(int, counter.read_text().split() or [-1])
                counter.write_text(" ".join(map(str, later if first == 1 else [first - 1, *later])))
                if first == 1:
                    Session.objects.all().delete()
        return response

    return middleware


def main(port):
    settings.configure(
        SECRET_KEY="test",
        ALLOWED_HOSTS=["127.0.0.1"],
        ROOT_URLCONF="__main__",
        STATIC_URL="/static/",
        INSTALLED_APPS=[f"django.contrib.{app}" for app in APPS],
        MIDDLEWARE=MIDDLEWARE,
        DATABASES={
            "default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "db", "OPTIONS": {"timeout": 30}}
        },
        PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
        TEMPLATES=[
            {
                "BACKEND": "django.template.backends.django.DjangoTemplates",
                "APP_DIRS": True,
                "OPTIONS": {"context_processors": PROCESSORS},
            }
        ],
    )
    django.setup()
    from django.contrib import admin
    from django.contrib.auth import models, signals
    from django.core import management, wsgi
    from django.core.servers.basehttp import run
    from django.urls import path

    def logged_in(**_):
        with open("logins", "a") as log:
            log.write("login\n")

    urlpatterns.append(path("admin/", admin.site.urls))
    signals.user_logged_in.connect(logged_in)
    management.call_command("migrate", verbosity=0)
    models.User.objects.create_superuser("user0", password="silk")
    models.User.objects.bulk_create(models.User(username=f"user{n}") for n in range(1, USERS))
    run("127.0.0.1", port, wsgi.get_wsgi_application(), threading=True)


if __name__ == "__main__":
    main(int(sys.argv[1]))
