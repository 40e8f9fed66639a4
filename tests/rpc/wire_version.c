/* Takes the place of the library's weak constant, so that ranks can differ. It is a file of its own
 * because the library's header declares it const. */
unsigned mfi_wire_version = 1;

void set_wire_version(unsigned version)
{
    mfi_wire_version = version;
}
