# docker compose up                     Redis, JupyterLab on that Redis, and the site
# docker compose --profile crawler up   also lesson 8's crawler, which crawls that site
name: celery-timeout-lab

x-lab: &lab
  build:
    context: .
    dockerfile: deploy/Dockerfile
  # An init process reaps orphaned children and forwards SIGTERM.
  init: true

x-crawler: &crawler
  <<: *lab
  profiles: [crawler]
  working_dir: /srv/crawler
  environment:
    CELERY_BROKER_URL: redis://redis:6379/1
    CELERY_RESULT_BACKEND: redis://redis:6379/1
    CRAWLER_PAGES: /srv/pages
    # Docker may give containers a proxy, which cannot resolve the name of a service.
    no_proxy: site
  volumes:
    - pages:/srv/pages
  depends_on:
    redis: {condition: service_healthy}
  # Longer than either task's limit, so that a warm shutdown can finish.
  stop_grace_period: 40s

services:
  redis:
    image: redis:8-alpine
    user: redis
    command: [redis-server, --port, "6379", --bind, 0.0.0.0, --save, "", --appendonly, "no"]
    healthcheck:
      test: [CMD, redis-cli, -p, "6379", ping]
      interval: 2s
      retries: 15

  lab:
    <<: *lab
    command: [celery-lab, start, /home/learner/my-lab, --, --ip=0.0.0.0, --port=8888, --no-browser]
    environment:
      LAB_REDIS_URL: redis://redis:6379/0
    ports:
      - 127.0.0.1:8888:8888
    volumes:
      - work:/home/learner/my-lab
    depends_on:
      redis: {condition: service_healthy}

  site:
    <<: *lab
    command: [python, -m, http.server, "8000", --bind, 0.0.0.0, --directory, /srv/site]
    ports:
      - 127.0.0.1:8000:8000
    healthcheck:
      test: [CMD, python, -c, "import socket; socket.create_connection(('127.0.0.1', 8000))"]
      interval: 2s
      retries: 15

  fetch:
    <<: *crawler
    command: celery -A crawler worker -n io@%h -Q io -P gevent -c 20 -l INFO

  parse:
    <<: *crawler
    command: celery -A crawler worker -n cpu@%h -Q cpu -P prefork -c 2 --prefetch-multiplier=1 -l INFO

  crawl:
    <<: *crawler
    command: python -m crawl http://site:8000/
    depends_on:
      redis: {condition: service_healthy}
      site: {condition: service_healthy}
      fetch: {condition: service_started}
      parse: {condition: service_started}

volumes:
  work:
  pages:
