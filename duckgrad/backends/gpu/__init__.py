"""The backend of every GPU. What differs between them is a driver."""
