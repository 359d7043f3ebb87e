---
service_name: ""
service_description: ""
# A list of words.
service_command: []
# Further lines for the unit's [Service] section.
service_settings: []
service_after: []
# Files or folders whose change must restart the service, besides the unit's own.
service_inputs: []
service_unit_file: ""
