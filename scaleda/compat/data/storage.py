from scaleda.storage.location import Location as Location
