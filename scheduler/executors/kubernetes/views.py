"""The pages that connect a Kubernetes cluster."""

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from core.access import require_admin, user_of
from core.forms import refusals_shown_on
from core.pages import posted_data
from scheduler.forms.pools import NamespaceFields
from scheduler.models import KubernetesLink, Pool
from scheduler.models.pools import CONNECTION
from scheduler.services import pools


class ConnectForm(NamespaceFields, forms.ModelForm[Pool]):
    class Meta:
        model = Pool
        fields = ["name", *CONNECTION]
        labels = {"name": "Name of the pool"}
        help_texts = {"name": "Objects join it with the label shunter/pool."}


def connect(request: HttpRequest) -> HttpResponse:
    require_admin(user := user_of(request), "connect a Kubernetes cluster")
    initial = {"name": "k8s", "namespaces": ["default"]}
    form = ConnectForm(posted_data(request), initial=initial, instance=Pool(executor="kubernetes"))
    if form.is_valid():
        with refusals_shown_on(form):
            pool = pools.create(by=user, executor="kubernetes", **form.cleaned_data)
            return redirect("pool-connection", pool.name)
    context = {"form": form, "links": KubernetesLink.objects.select_related("pool")}
    return render(request, "scheduler/executors/kubernetes/connect.html", context)


def connection(request: HttpRequest, name: str) -> HttpResponse:
    require_admin(user_of(request), "see a pool's connection")
    link = get_object_or_404(KubernetesLink.objects.select_related("pool"), pool__name=name)
    context = {"link": link, "pool": link.pool, "nodes": link.pool.nodes.count()}
    return render(request, "scheduler/executors/kubernetes/connection.html", context)
