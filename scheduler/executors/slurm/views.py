"""The pages that connect a Slurm cluster."""

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from core.access import require_admin, user_of
from core.forms import refusals_shown_on
from core.pages import posted_data
from scheduler.executors.slurm import clusters
from scheduler.models import Cluster, Discovery


class DiscoveryForm(forms.ModelForm[Discovery]):
    class Meta:
        model = Discovery
        fields = ["conf", "read_only"]
        labels = {"conf": "Path of slurm.conf"}


def listing(request: HttpRequest) -> HttpResponse:
    require_admin(user_of(request), "add a Slurm cluster")
    form = DiscoveryForm(posted_data(request))
    if form.is_valid():
        with refusals_shown_on(form):
            return redirect(clusters.discover(by=user_of(request), **form.cleaned_data))
    known = Cluster.objects.exclude(pools=None).prefetch_related("pools")
    return render(
        request, "scheduler/executors/slurm/clusters.html", {"form": form, "clusters": known}
    )


def discovery(request: HttpRequest, pk: int) -> HttpResponse:
    require_admin(user_of(request), "add a Slurm cluster")
    return render(
        request,
        "scheduler/executors/slurm/discovery.html",
        {"run": get_object_or_404(Discovery, pk=pk)},
    )
