from django.urls import path

from accounts.views import own, sign_in, users

urlpatterns = [
    path("login/", sign_in.password, name="login"),
    path("login/sso/", sign_in.start, name="sso-start"),
    path("login/sso/done/", sign_in.finish, name="sso-finish"),
    path("password/reset/", sign_in.ask_for_reset, name="password-reset"),
    path("password/set/<uidb64>/<token>/", sign_in.SetPassword.as_view(), name="password-set"),
    path("account/", own.account, name="account"),
    path("account/link/", sign_in.link, name="sso-link"),
    path("tokens/approve/", own.approve_login, name="login-approve"),
    path("users/", users.user_list, name="users"),
    path("users/new/", users.create, name="user-create"),
    path("users/import/", users.import_file, name="user-import"),
    path("users/<int:pk>/", users.change, name="user"),
    path("users/<int:pk>/invite/", users.invite, name="user-invite"),
    path("users/<int:pk>/deactivate/", users.deactivate, name="user-deactivate"),
    path("users/<int:pk>/activate/", users.activate, name="user-activate"),
]
