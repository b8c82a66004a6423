"""The one pipeline that every interface calls."""
